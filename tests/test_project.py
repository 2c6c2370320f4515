"""Rules that hold across the source."""

import ast
import importlib.metadata
import json
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from string import Formatter

import grimp

import encoder
from encoder.catalogue import catalogue
from encoder.tasks.readouts import READOUTS
from tests.live import ROOT

PACKAGE = ROOT / "encoder"
SOURCES = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
PUBLIC = {f"encoder.{name}" for name in encoder.__all__}
CALLERS = ("service", "ui", "api", "cli")
MAY_USE_TORCH_PRIVATES = {
    PACKAGE / name for name in ("model/linear.py", "model/fast/packing.py", "checkpoints/objects.py")
}
# Each row may import from itself and from the rows above it, and may use its own libraries and theirs.
ROWS = [
    ("frozen publishing archives aside catalogue errors limits own_process progress storage", "filelock pydantic"),
    ("model", "torch typing_extensions"),
    ("inputs", "PIL numpy"),
    (
        "checkpoints",
        "transformers sentence_transformers peft accelerate tokenizers rjieba safetensors huggingface_hub tqdm",
    ),
    ("data", "conllu pyarrow openpyxl"),
    ("tasks", "scipy sklearn"),
    ("runs", ""),
    ("analysis", ""),
    ("observing", ""),
    ("views", "plotly"),
    ("studies", "bm25s"),
    ("facade", ""),
    ("training", ""),
    ("__init__", ""),
    ("service", "markdown_it gradio starlette spaces"),
    ("__main__ ui api cli", ""),
]


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def folder_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def sources_in(*folders):
    found = {path: source for path, source in SOURCES.items() if folder_of(path) in folders}
    assert {folder_of(path) for path in found} == set(folders)
    return found


def test_imports_run_one_way():
    row_of = {f"encoder.{name}": row for row, (names, _) in enumerate(ROWS) for name in names.split()}
    row_of |= {name: row for row, (_, libraries) in enumerate(ROWS) for name in libraries.split()}
    row_of |= dict.fromkeys(["encoder", *PUBLIC - row_of.keys()], row_of["encoder.__init__"])
    for path, source in SOURCES.items():
        for parts in (name.split(".") for name in imports(source)):
            if parts[0] not in sys.stdlib_module_names:
                imported = ".".join(parts[: 2 if parts[0] == "encoder" else 1])
                assert row_of[imported] <= row_of[f"encoder.{folder_of(path)}"], (path, parts)


def test_no_imports_form_a_circle():
    """Imports inside functions and for types count too. `Model.explore` is the exception, and goes by name."""
    graph = grimp.build_graph("encoder", cache_dir=None)
    imported = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imported).static_order())) == len(SOURCES)


def test_no_file_reaches_for_anothers_private_name():
    def is_private(name):
        return name.startswith("_") and not name.endswith("__")

    for path, source in SOURCES.items():
        assert not [name for name in imports(source) if any(map(is_private, name.split(".")))], path
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Attribute) and is_private(node.attr):
                is_own = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
                assert is_own or path in MAY_USE_TORCH_PRIVATES, (path, node.attr)


def test_no_analysis_knows_a_task_pads_a_batch_or_calls_the_network():
    for path, source in sources_in("analysis", "studies").items():
        if path.name == "declaration.py":  # it reads the `kind` of a signature's parameters
            continue
        for node in ast.walk(ast.parse(source)):
            assert not (isinstance(node, ast.Constant) and node.value in READOUTS), (path, node.lineno)
            assert not (isinstance(node, ast.Attribute) and node.attr in ("kind", "task")), (path, node.lineno)
            if isinstance(node, ast.Call):
                called = ast.unparse(node.func).rpartition(".")[2]
                assert called not in ("pad", "pad_sequence", "network", "encoder"), (path, node.lineno)
        assert not {f"encoder.tasks.readouts.{each.__name__}" for each in READOUTS.values()} & set(imports(source))


def test_only_the_tasks_and_the_checkpoints_that_hold_them_name_a_task():
    for path, source in SOURCES.items():
        named = [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
        assert folder_of(path) in ("tasks", "checkpoints", "model", "training") or not READOUTS.keys() & named, path


def test_the_core_loads_neither_gradio_nor_plotly_nor_transformers():
    code = "import sys, encoder; encoder.build().run('a'); encoder.load('tutorial').run('a'); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=ROOT
    ).stdout.split()
    assert "torch" in loaded
    assert not {"gradio", "plotly", "transformers", "sentence_transformers", "peft", "pandas", "sklearn"} & set(loaded)


def test_every_library_that_the_source_imports_is_a_declared_dependency():
    def plain(name):
        return re.split(r"[<>=;\[ ]", name)[0].lower().replace("-", "_")

    listed = re.search(r"^dependencies = (\[.*?^\])", (ROOT / "pyproject.toml").read_text(), re.MULTILINE | re.DOTALL)
    declared = set(map(plain, ast.literal_eval(listed[1])))
    sources = [*SOURCES.values(), (ROOT / "app.py").read_text()]
    imported = {name.split(".")[0] for source in sources for name in imports(source)}
    owners = importlib.metadata.packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"encoder", "spaces"}  # a Space brings its own `spaces`
    assert {plain(owners[name][0]) for name in libraries} == declared - {
        "protobuf",
        "sentencepiece",
    }  # for `transformers`


def test_the_catalogues_have_the_same_keys_and_blanks():
    english, chinese = (
        {
            key: {field for _, field, _, _ in Formatter().parse(text)} - {None}
            for key, text in catalogue(language).items()
        }
        for language in ("en", "zh")
    )
    assert english.keys() == chinese.keys()
    assert [key for key in english if english[key] != chinese[key]] == [
        "error.setting"
    ]  # its cause is pydantic's English


def test_no_key_stands_twice_in_a_languages_files():
    files = (ROOT / "assets" / "languages").glob("en*.json")
    keys = Counter(key for file in files for key, _ in json.loads(file.read_bytes(), object_pairs_hook=list))
    assert keys and [key for key, count in keys.items() if count > 1] == []


def test_every_key_in_the_source_is_in_the_catalogue():
    source = "".join(SOURCES.values())
    keys = {
        *re.findall(r'\bsay\(\s*"([\w.]+)"', source),
        *(f"error.{key}" for key in re.findall(r'\brefuse\(\s*"(\w+)"', source)),
    }
    assert len(keys) > 150
    assert keys <= catalogue("en").keys()
