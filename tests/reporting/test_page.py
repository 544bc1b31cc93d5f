"""The page of a whole study, and of one hospital in it."""

from dataclasses import replace

import pytest

from sitefit.domain.estimate import Estimate
from sitefit.models.equation import build
from sitefit.reporting.cells import Estimated, figure_of
from sitefit.reporting.document import Figure, Table, leaves
from sitefit.reporting.page import results_page
from sitefit.reporting.pages import environment
from sitefit.reporting.terminal import Terminal
from sitefit.reporting.view import View
from sitefit.results.better_model import better_model
from sitefit.results.study import study_results
from sitefit_agent.analysis.exact import exact_results
from tests.reporting.studies import HOSTILE, report_of
from tests.support.releases import Site, followed, hazards, logistic, patients, pin, run_study


def page(results, **choice):
    return results_page(View.of(results, **choice), pin(logistic()))


def words(document):
    return " ".join(Terminal(10_000).text(document).split())


def tables(document):
    found = (each.table if isinstance(each, Figure) else each for each in leaves(document.blocks))
    return {each.title: each for each in found if isinstance(each, Table)}


def test_a_hospitals_page_has_its_verdict_its_place_and_its_curves(results):
    own = page(results, site="north")
    [verdict] = (each for each in results.verdicts if (each.site, each.model) == ("north", "m@1"))
    _, lead, *detail, _ = (each for each in own.sections[0].blocks if isinstance(each, str))
    assert " ".join([lead, *detail]) == verdict.sentence and ". " not in lead
    keys = [each.key for each in own.sections]
    assert keys[:5] == ["finding", "verdicts", "place", "curves", "inputs"]
    assert {"thresholds", "subgroups", "cohort"} <= set(keys)
    areas = {
        each.site: each.metrics["auroc"]
        for each in results.results
        if (each.model, each.method) == ("m@1", "as_is") and each.site not in ("home", "tiny")
    }
    ranked = sorted(areas, key=lambda site: -areas[site].value)
    places = dict(zip(ranked, ("highest", "2nd highest", "3rd highest", "lowest"), strict=True))
    for site, place in places.items():
        row = tables(page(results, site=site))[f"Beside the other sites: m@1 at {site}, as it is"].rows[0]
        assert row[:3] == ("AUROC", figure_of(areas[site], 3), f"{place} of 4")


@pytest.mark.parametrize(
    ("limits", "place", "others"),
    [
        ((0.95, 1.0), "2nd highest of 3", "0.70 to 1.00"),
        ((0.0, 0.3), "highest of 3", "0.00 to 0.70"),
        ((0.75, 1.0), "1st to 2nd highest of 3", "0.70 to 1.00"),
    ],
)
def test_a_site_that_has_only_a_range_counts_among_the_others(results, limits, place, others):
    first = next(iter(View.of(results, "m@1", site="north").of_method(results.results)))
    rates = {"north": Estimate(0.8), "lower": Estimate(0.7), "hidden": Estimate(None, *limits)}
    rows = (replace(first, site=site, metrics=first.metrics | {"sensitivity": rates[site]}) for site in rates)
    shown = tables(page(replace(results, results=tuple(rows)), site="north"))
    beside = {row[0]: row[2:4] for row in shown["Beside the other sites: m@1 at north, as it is"].rows}
    assert beside["Sensitivity"] == (place, others)


def test_choosing_a_site_narrows_or_marks_every_table_and_chart(results):
    own, whole = tables(page(results, site="north")), tables(page(results))
    assert len(own) > 20 and not set(own.values()) & set(whole.values())
    for title, table in own.items():
        assert "with north marked" in title or not any("south" in cell for row in table.rows for cell in row)


def test_a_hospitals_figures_are_the_reports(results):
    def estimates(document):
        # A report has subgroups' gaps only pooled, and curves only of the model as it is.
        found = (each for title, each in tables(document).items() if "Gaps" not in title)
        rows = (row for each in found for row in each.rows if "Recalibrated" not in row)
        return {cell for row in rows for cell in row if isinstance(cell, Estimated)}

    report = report_of(results)
    shown = estimates(report.about_site(View.of(results, site="north")))
    assert len(shown) > 50 and shown <= estimates(report.document())


def test_a_small_site_and_a_development_site_are_told_what_they_are(results):
    assert "tiny is too small for an AUROC or curves" in words(page(results, site="tiny"))
    for each in tables(page(results, site="tiny")).values():
        assert all(set(column) != {"not given"} for column in zip(*each.rows, strict=True))
    home = page(results, site="home")
    assert "developed here, so they are not pooled" in words(home)
    assert "Place" not in tables(home)["Beside the other sites: m@1 at home, as it is"].header
    assert "A site under the floor" in tables(page(results))["The sites with each verdict"].note


def test_a_lone_small_sites_ratio_is_the_same_in_its_forest_plot_and_every_table():
    def ratios(document, site):
        return [
            row[each.header.index("O/E")]
            for title, each in tables(document).items()
            for row in each.rows
            if "O/E" in each.header and row[0].startswith(site)
        ]

    sites = {"large": patients(), "little": patients(50, seed=1)}
    results = run_study(sites, methods=["as_is"])
    [ratio] = (figure_of(each.small_sites["oe_ratio"], 2) for each in results.pooled)
    assert ratios(page(results), "little") == [ratio] * 3
    assert "Its O/E is worked out from those" in words(page(results, site="little"))
    together = run_study(sites | {"least": patients(50, seed=2)}, methods=["as_is"])
    assert set(ratios(page(together), "little")) == {"not given"}


@pytest.mark.parametrize(("sites", "remark"), [(2, " (only 2 sites)"), (3, "")])
def test_a_hospitals_tiles_have_the_pooled_figures_of_its_table(sites, remark):
    results = run_study({f"site {at}": patients(seed=at) for at in range(sites)}, methods=["as_is"])
    found = tables(page(results, site="site 0"))
    tiles, beside = found["The main figures"], found["Beside the other sites: m@1 at site 0, as it is"]
    pooled = {row[0]: float(row[-1].split()[0]) for row in beside.rows if row[0] in ("AUROC", "O/E")}
    for row, figure in zip(tiles.rows, pooled.values(), strict=True):
        shown = row[tiles.header.index("Pooled")]
        assert float(shown[:4]) == pytest.approx(figure, abs=0.0051) and shown[4:] == remark


@pytest.mark.parametrize(
    ("seed", "exact", "shown"), [(4, "0.77", "0.775"), (43, "0.74", "0.735")], ids=["under", "over"]
)
def test_a_released_auroc_is_not_rounded_again_to_a_digit_that_the_site_would_dispute(seed, exact, shown):
    site = Site()
    release = site.release(patients(seed=seed))
    assert exact_results(site.local, site.pinned.plan).results[0].metrics["auroc"].quoted()[0] == exact
    results = study_results(site.pinned, {"here": [release]}, ["here"])
    assert f"AUROC of {shown} (" in results.findings["m@1"]
    assert tables(page(results, site="here"))["The main figures"].rows[0][1] == shown


def test_a_note_that_holds_for_every_method_is_given_once(results):
    [notes] = (each for each in page(results, site="tiny").sections if each.key == "notes")
    assert sum("few patients" in each for each in notes.blocks[0].points) == 1


def test_models_are_not_ranked_by_their_copies_trained_from_scratch():
    sites = {f"site{seed}": patients(800, seed=seed) for seed in range(3)}
    results = run_study(sites, logistic(), logistic("weak", z=0.5), methods=["recalibrate", "site_specific"])
    assert "the better model under the method “Recalibrated”" in better_model(results)
    scratch = tuple(each for each in results.pooled_comparisons if each.method == "site_specific")
    assert scratch and "needs a comparison" in better_model(replace(results, pooled_comparisons=scratch))


def test_missing_inputs_and_verdicts_name_features_by_their_labels(tmp_path):
    (path := tmp_path / "m.toml").write_text(
        'name = "m"\noutcome = "y"\nthreshold = 0.2\nintercept = -1\n'
        'features.x = { label = "Lactate", coefficient = 1 }\nfeatures.z.coefficient = 0.5'
    )
    model, frame = build(path), patients(1000)
    results = run_study(
        {"gappy": frame.assign(x=frame.x.mask(frame.index < 800)), "whole": patients(seed=1)}, model
    )
    assert "Lactate (80%) is missing" in results.verdicts[0].sentence
    assert results.verdicts[0].missing_inputs == ("x",)
    (site := Site()).submit(frame.assign(x=frame.x.mask(frame.index < 800)), model)
    assert "Lactate (80%)" in exact_results(site.local, site.pinned.plan).verdicts[0].sentence
    assert tables(page(results, site="gappy"))["The study's inputs that are missing at gappy"].rows == (
        ("Lactate", "800", "80%", "7 patients or fewer", "Too many for a fair test"),
    )
    assert "No input is missing for more than 7 patients at whole." in words(page(results, site="whole"))


def test_a_difference_in_net_benefit_names_its_threshold():
    sites = {f"site{seed}": patients(1500, seed=seed) for seed in range(3)}
    results = run_study(sites, logistic(), logistic("weak", z=0.5), clinical_thresholds=[0.3, 0.4])
    assert "net benefit at a threshold of 0.3 by +" in results.overall_finding[0]
    compared = tables(page(results))["Models compared on the same patients, pooled over sites"]
    assert compared.note.endswith("Net benefit is at a threshold of 0.3.")


def test_a_hospitals_page_has_its_time_to_an_event():
    results = run_study({"north": followed(), "south": followed(seed=1)}, hazards())
    own = tables(page(results, site="south"))
    assert "Observed risk" in own["By 5 years: m@1 at south"].header
    assert "Harrell's C" in [row[0] for row in own["Beside the other sites: m@1 at south, as it is"].rows]


@pytest.mark.parametrize(
    ("asked", "model", "unmet"),
    [
        ("plain", "plain@10", False),
        ("plain@2", "plain@2", False),
        ("plain@3", "m@1", True),
        ("pla", "m@1", True),
    ],
)
def test_a_model_with_no_version_is_its_latest_and_no_other_passes_for_it(results, asked, model, unmet):
    rows = [each for each in results.results if each.model == "m@1"]
    rows += [replace(each, model=f"plain@{version}") for version in (10, 2) for each in rows]
    view = View.of(replace(results, results=tuple(rows)), asked)
    assert view.model == model
    assert (
        list(view.unmet(asked, "", "")) == [f"These results have no model “{asked}”, so this is m@1."] * unmet
    )


def test_every_table_links_the_sites_that_it_names(results):
    macros = environment().get_template("sitefit/macros.html").module
    for table in tables(page(results)).values():
        markup = macros.table(table, link=lambda site: f"?site={len(site)}")
        named = sum("north" in cell for row in (table.header, *table.rows) for cell in row)
        assert markup.count('<a href="?site=5">north</a>') == named and HOSTILE not in markup, table.title


@pytest.mark.parametrize("size", [1500, 12_000])
@pytest.mark.parametrize("sites", [1, 2])
def test_a_threshold_has_one_net_benefit_in_the_table_and_on_the_curve(sites, size):
    def sampled(seed):
        frame = patients(size, seed=seed, intercept=-3.2)
        kept = frame[(frame.y == 1) | (frame.index % 3 == 0)]
        return kept.assign(stands_for=3 - 2 * kept.y)

    frames = {f"site{seed}": sampled(seed) for seed in range(sites)}
    results = run_study(frames, logistic(intercept=-3.2, threshold=0.05), clinical_thresholds=[0.05])
    for row, curves in zip(results.results, results.curves, strict=True):
        [benefit], [point] = row.benefits, [at for at in curves.operating if at.threshold == 0.05]
        assert (point.net_benefit, point.treat_all) == (benefit.net_benefit.value, benefit.treat_all)

    def printed(title):
        [table] = (each for name, each in tables(page(results)).items() if name.startswith(title))
        rows = (dict(zip(table.header, row, strict=True)) for row in table.rows)
        return [
            (row["Net benefit"].split()[0], row["Treating all"])
            for row in rows
            if row.get("Threshold", row.get("Risk threshold")) == "0.05"
        ]

    assert len(printed("Decision curve")) == sites
    assert printed("Decision curve") == printed("Net benefit at the clinical thresholds")
