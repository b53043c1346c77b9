"""Compare a version with the base and with its predecessor on held-out questions. This runs each night.

The replies of a person's own versions are never stored, since they could repeat something that they said.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from openclaw.config import Config
from openclaw.engine.router.client import router_client
from openclaw.errors import UserError
from openclaw.evaluation.personas import EVERYDAY_TOKENS, everyday_questions, load_personas
from openclaw.evaluation.problems import load_problems
from openclaw.evaluation.reports import is_clearly_worse, rate_interval, title_of
from openclaw.evaluation.scenario import Scenario
from openclaw.evaluation.servers import Server, connect
from openclaw.evaluation.subjects import PersonsVersion, Subject
from openclaw.model.codec import Codec
from openclaw.records import BASE, OWNER_NAME, Json
from openclaw.store import Store
from openclaw.store.health import EVALUATION_ALERT
from openclaw.store.people import store_of_run

Marks = dict[str, list[bool]]
"""By measure, whether each held-out reply passed."""


@dataclass(frozen=True)
class ComparedVersion:
    """A version that takes part in the comparison."""

    version: str
    role: str
    """`live`, `previous`, `base`, or `named` for an `eval.version` that is not being served."""


class VersionComparison:
    """The plan of one comparison. The constructor checks settings and files, and starts no process."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._settings = settings = config.eval
        self._seed = settings.seeds[0]
        problems = load_problems(settings.problems, settings.held_out)
        self._problems = problems.held_out
        self._scenarios = [
            Scenario(
                persona, persona.asks(problems, settings.held_out), self._seed, max_tokens=settings.max_tokens
            )
            for persona in load_personas(settings.personas)
        ]
        self.versions = _choose_versions(config)
        """The version under test, then those that it is compared with."""

    async def examine(self, gateway: Server, version: str, say: Callable[[Json], None]) -> Marks:
        """Ask one version every held-out question and problem, and mark its replies."""
        say({"line": f"Examining {version}."})
        settings, questions = self._settings, everyday_questions(self._settings.held_out).held_out
        async with self._subject(gateway, version) as subject:
            prompts = [question.text for question in questions]
            replies = await subject.ask_each(prompts, settings.max_tokens or EVERYDAY_TOKENS, self._seed)
            marks = {
                "accuracy": await subject.solves(self._problems, settings.max_tokens, self._seed),
                "answers": [
                    asked.is_answered_by(reply.text) for asked, reply in zip(questions, replies, strict=True)
                ],
            }
            for scenario in self._scenarios:
                marks[f"persona:{scenario.persona.name}"] = [
                    each.passed for each in await scenario.examine(subject)
                ]
        return marks

    @asynccontextmanager
    async def _subject(self, gateway: Server, version: str) -> AsyncIterator[Subject]:
        config = self._config
        async with connect(gateway) as chat:
            if (store := _evaluated_store(config)).is_owner:
                yield Subject(chat, version)
                return
            async with router_client(store) as router:
                yield PersonsVersion(
                    chat, version, router, Codec.load(config.model), config.gateway.temperature
                )

    def conclude(self, marks: dict[str, Marks]) -> Json:
        """The report, from each version's marks. For the live version, it also sets or clears the alert."""
        (tested, *references), store = self.versions, _evaluated_store(self._config)
        worse = [
            {"measure": measure, "than": reference.version}
            for measure, own in marks[tested.version].items()
            for reference in references
            if is_clearly_worse(own, marks[reference.version][measure])
            and not (measure.startswith("persona:") and _lets_go(store, reference.version, tested.version))
        ]
        verdict = _verdict(self.versions, worse, marks)
        if tested.role == "live" and worse:
            store.health.alert(
                EVALUATION_ALERT,
                f"{verdict} `openclaw-rl rollback {_sound(self.versions, worse, marks)}` goes back to one "
                "that did better. The next evaluation looks again.",
            )
        elif tested.role == "live":
            store.health.clear(EVALUATION_ALERT)
        return {
            "kind": "versions",
            "model": store.health.note("model") or self._config.model.name,
            "version": tested.version,
            "verdict": verdict,
            "worse": worse,
            "versions": [
                {
                    "version": compared.version,
                    "role": compared.role,
                    "measures": {name: rate_interval(each) for name, each in marks[compared.version].items()},
                }
                for compared in self.versions
            ],
        }


def _lets_go(store: Store, before: str, after: str) -> bool:
    """Whether a lesson was dropped or got its note back, so the weights alone need not obey it."""
    return not store.lessons.learned_by(before) <= store.lessons.learned_by(after)


def evaluated_folder(config: Config) -> Path:
    """Where the report belongs: with the person whose versions it is about."""
    return _evaluated_store(config).data_dir


def _evaluated_store(config: Config) -> Store:
    return store_of_run(config.data_dir, config.eval.person)


def _choose_versions(config: Config) -> list[ComparedVersion]:
    """The version under test, then its references. One that is not live is compared with the live one."""
    named = config.eval.version
    if not Store.exists(config.data_dir):
        if (person := config.eval.person) != OWNER_NAME:
            raise UserError(f"Nothing has run on {config.data_dir} yet, so it has no person {person!r}.")
        if named not in (None, BASE):
            raise UserError(f"Nothing has run on {config.data_dir} yet, so it has no version {named!r}.")
        return [ComparedVersion(BASE, "live")]
    versions = _evaluated_store(config).versions
    live, previous = versions.current(), versions.previous()
    if named is None or (named := versions.full_name(named)) == live:
        roles = [(live, "live"), (BASE, "base")]
        if previous and previous != BASE and versions.can_serve(previous):
            roles.insert(1, (previous, "previous"))
    else:
        if not versions.can_serve(named):
            raise UserError(f"The gate rejected {named}: {versions.require(named).objection}.")
        roles = [(named, "named"), (live, "live"), (BASE, "base")]
    unique: dict[str, ComparedVersion] = {}
    for version, role in roles:
        unique.setdefault(version, ComparedVersion(version, role))
    return list(unique.values())


def _sound(versions: list[ComparedVersion], worse: list[Json], marks: dict[str, Marks]) -> str:
    """The previous version if it has none of the faults that were found, and otherwise the base."""
    previous = versions[1].version
    beats_it = all({"measure": each["measure"], "than": previous} in worse for each in worse)
    has_faults = any(is_clearly_worse(own, marks[BASE][measure]) for measure, own in marks[previous].items())
    return previous if beats_it and not has_faults else BASE


def _verdict(versions: list[ComparedVersion], worse: list[Json], marks: dict[str, Marks]) -> str:
    """The result in one sentence."""
    tested, *others = (compared.version for compared in versions)
    if not others:
        return "The base model is being served, so there is nothing to compare it with yet."
    if not worse:
        return f"{tested} is not clearly worse than {' or '.join(others)}."

    def finding(measure: str, than: str) -> str:
        own, theirs = marks[tested][measure], marks[than][measure]
        return f"{title_of(measure).lower()} {sum(own)} of {len(own)}, against {sum(theirs)} for {than}"

    return f"{tested} is clearly worse: {'; '.join(finding(**each) for each in worse)}."
