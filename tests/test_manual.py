"""The examples and the links of the README and of `docs/`.

A `sh` or `python` block is run, unless the word `norun` follows its language. Any other block that has a word
there is a file of that name, which the commands may use. `ID` stands for the id of the newest lesson.
"""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import typer.main

from openclaw.cli import app
from openclaw.cli.data import is_setting
from openclaw.config.loading import read_config
from openclaw.evaluation.personas import load_persona
from openclaw.store import Store
from openclaw.text.client_rules import ClientRules
from tests.support.loop import COMMAND, running
from tests.support.waiting import PATIENCE_S

ROOT = Path(__file__).parents[1]
PAGES = [str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]]
FENCE = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
KEY = "the-owners-key"


class Block(NamedTuple):
    language: str
    label: str
    text: str


def blocks(page):
    return [Block(*found) for found in FENCE.findall((ROOT / page).read_text())]


def prose(page):
    return FENCE.sub("", (ROOT / page).read_text())


def links(page):
    found = re.findall(r'\]\(([^)]+)\)|\bsrc(?:set)?="([^"]+)"', prose(page))
    return [target for pair in found if "://" not in (target := "".join(pair))]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """The words of each line in the page's shell blocks, up to any pipe."""
    for block in blocks(page):
        if block.language == "sh":
            for line in block.text.replace("\\\n", " ").splitlines():
                yield shlex.split(line.partition(" | ")[0], comments=True)


def write_files(folder):
    for block in (block for page in PAGES for block in blocks(page)):
        if block.label not in ("", "norun"):
            (folder / block.label).write_text(block.text)


def parse(words):
    """Read an `openclaw-rl` command's options and settings, without running it."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    arguments = command.make_context("openclaw-rl", words).params.get("arguments") or []
    if command.name in ("up", "deploy", "demo", "doctor", "eval", "replay"):  # these take nothing else
        return read_config(arguments)
    return read_config([each for each in arguments if is_setting(each)])


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for link in links(page):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_lists_every_page():
    assert {f"docs/{link}" for link in links("docs/README.md")} == set(PAGES) - {
        "README.md",
        "docs/README.md",
    }


def test_code_names_only_pages_that_exist():
    for folder in ("openclaw", "flows", "tasks", "configs", "benchmarks"):
        for path in (path for ending in ("py", "yaml") for path in (ROOT / folder).rglob(f"*.{ending}")):
            assert set(re.findall(r"\bdocs/[\w-]+\.md", path.read_text())) <= set(PAGES), path


@pytest.mark.parametrize("page", PAGES)
def test_commands_options_and_settings_parse(page, tmp_path, monkeypatch):
    write_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    makefile = (ROOT / "Makefile").read_text()
    for words in commands(page):
        match words:
            case ["openclaw-rl", *rest]:
                config = parse(rest)
                ClientRules.load(config.session.client_profiles)
                load_persona(config.demo.persona)
            case ["make", *targets]:
                assert all(f"\n{target}:" in makefile for target in targets), words
            case ["python" | ".venv/bin/python", "-m", module, *_]:
                assert importlib.util.find_spec(module), words


def shell_setup(loop):
    """Functions that aim the manual's commands at this loop, and make any refusal a failure."""
    ours, settings = shlex.join(COMMAND), shlex.join(loop.arguments)
    return f"""
        set -euo pipefail
        PS4='+ ${{SECONDS}}s '
        openclaw-rl() {{
            case $1 in
                connect | doctor | judge) {ours} "$@" {settings} ;;
                eval) {ours} "$@" {settings} eval.held_out=2 eval.max_tokens=4 ;;
                *) {ours} "$@" ;;
            esac
        }}
        curl() {{ command curl --fail-with-body --noproxy '*' -H 'Authorization: Bearer {KEY}' "$@"; }}
        newest_lesson() {{ curl -s {loop.url}/api/lessons | jq -r '.lessons[-1].id'; }}
    """


def script(page, loop):
    lines = []
    for block in (block for block in blocks(page) if not block.label):
        if block.language == "sh":
            lines.append(re.sub(r"(?<= )ID\b", "$(newest_lesson)", block.text))
        elif block.language == "python":
            lines.append(shlex.join([sys.executable, "-c", block.text]))
    return "\n".join(lines).replace("http://127.0.0.1:30000", loop.url)


@pytest.mark.slow
def test_the_examples_run_in_reading_order(tmp_path, tiny_model):
    """A random model learns nothing, so lessons are left to wait, and v1 is a random adapter."""
    from tests.support.exporting import publish_adapter

    write_files(tmp_path)
    publish_adapter(Store(tmp_path / "data"), tiny_model)
    (tmp_path / "openclaw-data").symlink_to("data")
    with_key = {"OPENCLAW_RL_API_KEY": KEY}
    with running("up", tmp_path, "train.batch_size=100", "train.quiet_s=3600", env=with_key) as loop:
        # So that a shard is left after the pages have forgotten theirs.
        loop.chat([{"role": "user", "content": "Hello"}], session_done=True)
        for page in ["README.md", *(f"docs/{link}" for link in links("docs/README.md"))]:
            if page in ("docs/benchmarks.md", "docs/configuration.md"):  # hours, and a GPU
                continue
            done = subprocess.run(
                ["bash", "-c", f"{shell_setup(loop)}\nset -x\n{script(page, loop)}"],
                cwd=tmp_path,
                env=os.environ | with_key,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=PATIENCE_S,
            )
            assert done.returncode == 0, f"{page}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"

        taught = {each["text"] for each in loop.http.get("/api/lessons").json()["lessons"]}
        assert {'Start your answer with "Chef\'s note:"', "Give prices in euros."} <= taught
        assert loop.http.get("/api/sessions/dinner/summary").status_code == 404
    assert (tmp_path / "my-model/system_prompt.txt").exists()
