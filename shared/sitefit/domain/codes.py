"""The fixed codes that stand in for every reason a site could give (release rule 7)."""

from enum import StrEnum
from typing import Self


class Code(StrEnum):
    """Why a task has not finished. Only the code travels; its words are looked up by the reader."""

    meaning: str
    fix: str

    def __new__(cls, value: str, meaning: str, fix: str) -> Self:
        code = str.__new__(cls, value)
        code._value_, code.meaning, code.fix = value, meaning, fix
        return code

    UNKNOWN_DATASET = (
        "unknown_dataset",
        "The site has no dataset of the name that the plan gives.",
        "Ask the site to add it, or change `dataset` in the plan.",
    )
    DATA_UNREADABLE = (
        "data_unreadable",
        "The site's data could not be read.",
        "Ask the site to run `sitefit agent doctor`, which names the cause.",
    )
    DATA_TOO_LARGE = (
        "data_too_large",
        "The site's data are past a stated limit.",
        "Ask the site to narrow its extract.",
    )
    DATA_CHANGING = (
        "data_changing",
        "The site's data are being written, and will be read once they have settled.",
        "Wait. If it lasts, ask the site whether its export finishes.",
    )
    DATA_SHRANK = (
        "data_shrank",
        "The site's extract has far fewer rows than before, and waits for a person there.",
        "Ask the site to export it again, or to run `sitefit agent accept-extract`.",
    )
    MISSING_FEATURE = (
        "missing_feature",
        "No column at the site matches a feature.",
        "Ask the site to add or map the column with `sitefit agent map`.",
    )
    EMPTY_FEATURE = (
        "empty_feature",
        "A feature has no value at the site.",
        "Ask the site to supply it, or to allow its imputation in dataset.toml.",
    )
    AMBIGUOUS_COLUMN = (
        "ambiguous_column",
        "Two columns at the site match one feature.",
        "Ask the site to choose one in dataset.toml.",
    )
    UNCLEAR_VALUES = (
        "unclear_values",
        "A feature holds values whose meaning the site must state.",
        "Ask the site to run `sitefit agent doctor` and settle them in dataset.toml.",
    )
    UNIT_MISMATCH = (
        "unit_mismatch",
        "A feature seems to be in another unit than the model's.",
        "Ask the site to declare the unit in dataset.toml.",
    )
    MISSING_OUTCOME = (
        "missing_outcome",
        "No column at the site matches the outcome.",
        "Ask the site to add or map the outcome with `sitefit agent map`.",
    )
    OUTCOME_NOT_BINARY = (
        "outcome_not_binary",
        "The outcome at the site is not a yes or no.",
        "Ask the site to map its values in dataset.toml.",
    )
    UNCLEAR_TIMES = (
        "unclear_times",
        "The outcome's times at the site are absent or unclear, or the model states no horizon for them.",
        "Ask the site to run `sitefit agent doctor`, which names the cause.",
    )
    UNCLEAR_WEIGHTS = (
        "unclear_weights",
        "The site's sampling weights are absent or unusable.",
        "Ask the site to run `sitefit agent doctor` and correct them.",
    )
    UNCLEAR_EPISODES = (
        "unclear_episodes",
        "The site's data do not say what an episode is, when to score it, or when its event came.",
        "Ask the site to run `sitefit agent doctor` and complete `[episodes]`.",
    )
    SHORT_FOLLOW_UP = (
        "short_follow_up",
        "Too few of the site's patients were followed to the horizon.",
        "Choose a shorter `horizon`, or go on without the site.",
    )
    MISSING_DATE = (
        "missing_date",
        "The study needs dates that the site's data lack.",
        "Ask the site to name its date column in dataset.toml.",
    )
    TOO_FEW_PATIENTS = (
        "too_few_patients",
        "The site has too few patients to release anything.",
        "Retry the site when it has more patients.",
    )
    TOO_FEW_EVENTS = (
        "too_few_events",
        "The site has too few patients with or without the outcome.",
        "Retry the site when it has more patients, or go on without it.",
    )
    BAD_MODEL = (
        "bad_model",
        "A model failed the site's checks.",
        "Check the file with `sitefit model show`, and publish it again.",
    )
    NO_ADAPTED_MODEL = (
        "no_adapted_model",
        "The site has kept no adapted model from the study that the plan names.",
        "Run that study at the site first.",
    )
    FIT_FAILED = (
        "fit_failed",
        "No model could be fitted to the site's data.",
        "Use fewer features or a penalty.",
    )
    MODEL_TOO_LARGE = (
        "model_too_large",
        "The model would have too many parameters for the site's patients.",
        "Use fewer features or a narrower network.",
    )
    PLAN_TOO_COSTLY = (
        "plan_too_costly",
        "The plan would take more time or memory than the site allows.",
        "Split it into smaller studies.",
    )
    NEEDS_TORCH = (
        "needs_torch",
        "The plan trains a network, and the site has installed no torch.",
        "Drop `fine_tune` from the plan, or ask the site to install torch.",
    )
    NEEDS_ONNX = (
        "needs_onnx",
        "A model is an ONNX graph, and the site has installed no runtime for one.",
        "Drop that model from the plan, or ask the site to install onnxruntime.",
    )
    UPGRADE_NEEDED = (
        "upgrade_needed",
        "The plan uses a setting that the site's version does not know.",
        "Ask the site to upgrade sitefit.",
    )
    PLAN_ALTERED = (
        "plan_altered",
        "The plan that reached the site does not match its digest.",
        "Check that both sides run the same version, then retry the site.",
    )
    RELEASE_REJECTED = (
        "release_rejected",
        "The coordinator would not accept the site's release.",
        "Check that both sides run the same version, then retry the site.",
    )
    OUT_OF_MEMORY = (
        "out_of_memory",
        "The site's worker ran out of memory.",
        "Ask the site for more memory or a smaller extract, then retry it.",
    )
    TOO_MANY_ATTEMPTS = (
        "too_many_attempts",
        "The task was started several times and never finished.",
        "Ask the site to read its agent's log, then retry it.",
    )
    INTERNAL_ERROR = (
        "internal_error",
        "The site's agent met an unexpected fault.",
        "Ask the site to read its agent's log, then retry it.",
    )
    PERIOD_UNDER_WAY = (
        "period_under_way",
        "The next period has not ended.",
        "Nothing: the site reports by itself.",
    )
    IN_FOLLOW_UP = (
        "in_follow_up",
        "The next period has ended, and its patients are still in follow-up.",
        "Nothing: the site reports by itself.",
    )
    PERIOD_TOO_SMALL = (
        "period_too_small",
        "The next period has too few patients, and will be joined to the one after it.",
        "Nothing: the site reports by itself.",
    )
    EXTRACT_BEHIND = (
        "extract_behind",
        "The site's extract does not reach the end of the next period's follow-up.",
        "If it lasts, ask the site to bring its extract up to date.",
    )
    EXTRACT_NOT_FINAL = (
        "extract_not_final",
        "The site's extract ends with the plan, so it cannot show that its last patients' follow-up is over.",
        "Ask the site to set complete_through in its dataset.toml, once their outcomes are final.",
    )
    OUTCOMES_PENDING = (
        "outcomes_pending",
        "The next period's last patients have no settled outcome in the site's extract yet.",
        "If it lasts, ask the site to bring its outcomes up to date.",
    )
    APPROVAL_EXPIRED = (
        "approval_expired",
        "The site's approval has expired.",
        "Ask the site to approve the study again.",
    )
    APPROVAL_TOO_OLD = (
        "approval_too_old",
        "The site's outcome has times or weights, and its approval did not show what those send.",
        "Ask the site to approve the study again with `sitefit agent approve STUDY`, then retry it.",
    )
    PAUSED = ("paused", "The site has paused its agent.", "Ask the site to run `sitefit agent resume`.")
    DECLINED = ("declined", "The site declined the study or its release.", "Ask the site for its reason.")
    WITHDRAWN = (
        "withdrawn",
        "The site withdrew from the study, and its results are removed.",
        "Nothing: the study goes on without it.",
    )
    HELD_FOR_REVIEW = (
        "held_for_review",
        "The site reviews each release before it leaves.",
        "Ask the site to sign it off with `sitefit agent release STUDY`.",
    )
    HELD_WEIGHTS = (
        "held_weights",
        "A model developed at the site needs a sign-off.",
        "Ask the site to sign it off with `sitefit agent release STUDY`.",
    )
    HELD_MANY_EVALUATIONS = (
        "held_many_evaluations",
        "Many evaluations have already run on these patients.",
        "Ask the site to read it with `sitefit agent show STUDY`, and decide.",
    )
    HELD_UNEVEN_WEIGHTS = (
        "held_uneven_weights",
        "Some patients have over twice the sampling weight of others with their outcome.",
        "Ask the site to read it with `sitefit agent show STUDY`, and decide.",
    )
    HELD_FREQUENT_VISITOR = (
        "held_frequent_visitor",
        "One patient has far more visits than any other in the cohort, in a subgroup or on one side of a "
        "threshold.",
        "Ask the site to read it with `sitefit agent show STUDY`, and decide. If it mends its extract, use "
        "`sitefit study rerun`.",
    )
    HELD_SIMILAR_POPULATION = (
        "held_similar_population",
        "These patients are nearly the same as in an earlier release.",
        "Ask the site to read it with `sitefit agent show STUDY`, and decide.",
    )


# A monitored site that gives one of these has sent all that it could have.
ON_SCHEDULE = frozenset({Code.PERIOD_UNDER_WAY, Code.IN_FOLLOW_UP, Code.PERIOD_TOO_SMALL})
