"""The baseline for a study: one pandas, scikit-learn and torch script that does the sites in turn.

Usage: python plain_script.py as_is|adapt WEIGHTS THRESHOLD FILE...
"""

import copy
import json
import sys

import numpy as np
import pandas as pd
import torch
from sklearn.impute import SimpleImputer
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def prepared(values):
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit_transform(values)
    return torch.tensor(scaled, dtype=torch.float32)


def risks(network, inputs):
    with torch.no_grad():
        return torch.sigmoid(network(inputs)).squeeze(1).numpy()


def measured(outcome, risk, threshold):
    tn, fp, fn, tp = confusion_matrix(outcome, risk >= threshold).ravel()
    return {
        "auroc": roc_auc_score(outcome, risk),
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
    }


def fine_tuned(network, inputs, outcome):
    network = copy.deepcopy(network)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.0001)
    outcome = torch.tensor(outcome, dtype=torch.float32)
    for _ in range(20):
        for batch in torch.randperm(len(inputs)).split(128):
            optimiser.zero_grad()
            logits = network(inputs[batch]).squeeze(1)
            torch.nn.functional.binary_cross_entropy_with_logits(logits, outcome[batch]).backward()
            optimiser.step()
    return network


def adapt(network, values, outcome):
    train, rest = train_test_split(np.arange(len(outcome)), train_size=0.6, stratify=outcome, random_state=0)
    tune, test = train_test_split(rest, train_size=0.5, stratify=outcome[rest], random_state=0)
    half = train[: len(train) // 2]
    tuned = fine_tuned(network, prepared(values[half]), outcome[half])
    tuning, testing = prepared(values[tune]), prepared(values[test])
    results = {}
    for method, model in (("rethreshold", network), ("fine_tune", tuned)):
        threshold = np.quantile(risks(model, tuning)[outcome[tune] == 1], 0.15, method="lower")
        results[method] = measured(outcome[test], risks(model, testing), threshold)
    return results


def main(job, weights, threshold, *files):
    network = torch.nn.Sequential(torch.nn.Linear(25, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    network.load_state_dict({name: torch.from_numpy(array) for name, array in np.load(weights).items()})
    results = []
    for file in files:
        table = pd.read_csv(file)
        outcome, values = table.pop("infected").to_numpy(), table.to_numpy()
        if job == "as_is":
            results.append({"as_is": measured(outcome, risks(network, prepared(values)), float(threshold))})
        else:
            results.append(adapt(network, values, outcome))
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
