"""Rules that hold across the source."""

import ast
import re
import subprocess
import sys
from string import Formatter

from encoder.catalogue import catalogue
from tests.live import ROOT

SOURCES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "encoder").rglob("*.py")}
# Each row may import from itself and from the rows above it, and may use its own libraries and theirs.
ROWS = [
    ("catalogue errors limits progress storage", ""),
    ("model", "torch"),
    ("checkpoints", "tokenizers safetensors huggingface_hub tqdm"),
    ("runs", "numpy"),
    ("data", "conllu"),
    ("analysis", "scipy"),
    ("facade", ""),
    ("training", ""),
    ("service", "pydantic"),
    ("views", "plotly"),
    ("__init__ __main__ ui api cli", "gradio starlette spaces"),
]


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    row_of = {f"encoder.{name}": row for row, (names, _) in enumerate(ROWS) for name in names.split()}
    row_of |= {name: row for row, (_, libraries) in enumerate(ROWS) for name in libraries.split()} | {
        "encoder": len(ROWS) - 1
    }
    for path, source in SOURCES.items():
        own = row_of["encoder." + path.relative_to(ROOT / "encoder").parts[0].removesuffix(".py")]
        for parts in (name.split(".") for name in imports(source)):
            if parts[0] not in sys.stdlib_module_names:
                assert row_of[".".join(parts[: 2 if parts[0] == "encoder" else 1])] <= own, (path, parts)


def test_the_core_loads_neither_gradio_nor_plotly_nor_the_oracle():
    code = "import sys, encoder; encoder.build().run('a'); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=ROOT
    ).stdout.split()
    assert "torch" in loaded
    assert not {"gradio", "plotly", "transformers"} & set(loaded)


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


def test_every_key_in_the_source_is_in_the_catalogue():
    source = "".join(SOURCES.values())
    keys = {
        *re.findall(r'\bsay\(\s*"([\w.]+)"', source),
        *(f"error.{key}" for key in re.findall(r'\brefuse\(\s*"(\w+)"', source)),
    }
    assert len(keys) > 150
    assert keys <= catalogue("en").keys()
