"""Class folders are matched with a model's labels, or asked about, with work that grows in line with their number."""

import sys
import unicodedata

import pytest

import encoder
from encoder.studies.common.class_prompts import prompts_for
from tests import oracle
from tests.pictures import oracle as pictures

# But for the café, these are as ImageNet has them.
SHARK, CORGI, SWEATER, CAFE = "tiger shark, Galeocerdo cuvieri", "Cardigan, Cardigan Welsh corgi", "cardigan", "café"
ON_A_MAC = unicodedata.normalize("NFD", CAFE)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    both = pictures.save_tiny(folder := tmp_path_factory.mktemp("vit"), "vit")
    both.theirs.config.id2label = dict(enumerate([SHARK, CORGI, SWEATER, CAFE]))
    both.theirs.save_pretrained(folder)
    return encoder.load(folder, "cpu")


def class_folders(root, *names):
    for name in names:
        (root / name).mkdir()
        (root / name / "one.jpg").write_bytes(pictures.CAT.read_bytes())
    return root


def test_underscores_and_decomposed_accents_are_matched(model, tmp_path):
    result = model.evaluate(class_folders(tmp_path, "tiger_shark", ON_A_MAC, "cardigan", "Cardigan_Welsh_corgi"))
    assert {each.label for each in result.cases} == {SHARK, CORGI, SWEATER, CAFE}
    assert result.basis.labels["mapping"]["tiger_shark"] == SHARK


def test_a_name_that_fits_two_labels_is_asked_about(model, tmp_path):
    folder = class_folders(tmp_path, "Cardigan", "tiger_shark")
    with pytest.raises(encoder.InputError, match=f"'Cardigan' in row .* could be any of .*'{CORGI}' / '{SWEATER}'"):
        model.evaluate(folder)
    assert model.read_labels(folder, labels={"Cardigan": "Cardigan Welsh corgi"}).mapping["Cardigan"] == CORGI


def test_a_target_is_read_as_a_folders_name_is(model):
    output = model.run(pictures.CAT).batch_output
    assert [output.target(name).label for name in ("tiger_shark", ON_A_MAC, "cardigan")] == [SHARK, CAFE, SWEATER]
    with pytest.raises(encoder.InputError, match=CORGI):
        output.target("Cardigan")


def test_a_prompt_names_its_class_however_the_accent_is_written():
    assert prompts_for([ON_A_MAC], None)[1] == {ON_A_MAC: f"a photo of a {CAFE}"}
    assert prompts_for([ON_A_MAC], [f"a {CAFE}", "a shark"])[1] == {ON_A_MAC: f"a {CAFE}"}


def lines_run(function):
    """Each line that Python runs is a unit of work, and so is each turn of a comprehension."""
    count = 0

    def on_event(*_):
        nonlocal count
        count += 1
        return on_event

    before = sys.gettrace()
    sys.settrace(on_event)
    try:
        function()
    finally:
        sys.settrace(before)
    return count


@pytest.fixture(scope="module")
def classifiers(tmp_path_factory):
    def make(count, problem_type):
        labels = {at: f"class {at}, kind {at}" for at in range(count)}
        folder = tmp_path_factory.mktemp("classes")
        oracle.save_tiny(folder, head="SequenceClassification", id2label=labels, problem_type=problem_type)
        return encoder.load(folder, "cpu")

    kinds = "single_label_classification", "multi_label_classification"
    return [{count: make(count, kind) for count in (100, 1_000)} for kind in kinds]


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("spelling", ["Kind_{}", "{}", "unknown_{}", "given_{}"])
def test_reading_ten_times_the_labels_takes_ten_times_the_work(classifiers, several, spelling):
    work = {}
    for count, model in classifiers[several].items():
        rows = [{"text": "a cat", "label": spelling.format(at)} for at in range(count)]
        given = {f"given_{at}": f"class {at}" for at in range(count)} if "given" in spelling else None
        reading = model.read_labels(rows, labels=given)
        assert list(reading.mapping.values()).count(model.labels[7]) == ("unknown" not in spelling)
        work[count] = lines_run(lambda: model.read_labels(rows, labels=given))  # noqa: B023
    assert work[1_000] < 12 * work[100]
