import numpy as np
import pytest

from openclaw.lessons import bank, library
from openclaw.lessons.conditions import keywords
from openclaw.lessons.library import Library
from openclaw.lessons.scope import MAX_FACTS, MAX_INSIDE, Scopes
from openclaw.records import Lesson, LessonKind


class Watched:
    """The real embedder, with a record of what it was given."""

    def __init__(self, embedder):
        self.folder, self._embedder, self.texts = embedder.folder, embedder, []

    def __call__(self, texts):
        self.texts += texts
        return self._embedder(texts)


@pytest.fixture(scope="module")
def scopes(embedder):
    return Scopes(embedder)


def wish(when, text="Keep it short."):
    return Lesson(f"{when} {text}", text, when)


def fact(text):
    return Lesson(text, text, kind=LessonKind.FACT)


@pytest.mark.parametrize(
    ("when", "inside", "outside"),
    [
        ("I ask about cooking", "How do I poach pears?", "How do I repot a fern?"),
        ("wenn es um Reisen geht", "What's worth seeing in Vienna?", "Wie koche ich Reis?"),
        ("旅行について質問したとき", "Wohin soll ich im Sommer fahren?", "What is a prime?"),
        ("programming questions", "Reverse a linked list in Kotlin.", "Reverse a parking fine."),
        (
            "for Python",
            "Write a Python function to add numbers.",
            "Write a JavaScript function to add numbers.",
        ),
        ("writing e-mails", "Email the plumber to confirm Thursday.", "Write a poem about a plumber."),
        ("for poems", "Write a haiku on frost.", "Write a story about frost."),
        ("my dog", "Should my spaniel be neutered?", "Should my cat be neutered?"),
        ("Kubernetes", "What is a Kubernetes ingress?", "Hello!"),
        ("when I ask about chess", "What is the Sicilian Defence?", "What is a royal flush?"),
        ("any photography question", "What does aperture control?", "How does a microwave work?"),
        ("about looking after the baby", "How do I change a nappy?", "How do I change a tyre?"),
        ("my mythology questions from today onwards", "What happened to Icarus?", "What day is it today?"),
        ("I ask about coffee, now or later on", "What goes into a cappuccino?", "Can we do that later?"),
        ("wills", "Who can be my executor?", "Will it rain tomorrow?"),
        ("English grammar", "What does an adverb do?", "Who won at Waterloo?"),
        ("unit tests", "Write a unit test for this parser.", "How tall is a giraffe?"),
        ("when I ask about tennis", "Is a tennis serve allowed to touch the net?", "What is a free throw?"),
        ("movies or books", "Who starred in Casablanca?", "Who won at Waterloo?"),
        ("unless I ask about code", "Who won at Waterloo?", "Write a function that adds two numbers."),
        ("sport, except football", "How long is a tennis match?", "How long is a football match?"),
        ("when I ask you to compare things", "Tea vs coffee?", "How do I make tea?"),
        ("when I ask about my period", "My period is late.", "Tell me a joke."),
        ("my message ends with ?", "Really? ", "Really? No."),
        ("my message doesn't end with a question mark", "Go on", "Why？"),
        ("if I start my message with 'tl;dr'", "TL;DR this", "What is tl;dr?"),
        ('when I say "brief" or "not long"', "Be brief.", "Pack a briefcase."),
        ("my message contains a number", "Room 12", "Room twelve"),
        ("I write in all caps", "HELP ME", "Help ME"),
        ("my message is under 3 words", "Hello there", "Hello to you"),
        ("for yes/no questions", "Is it far?", "Can you list three rivers?"),
        ("when I write in German", "Wie spät ist es jetzt in Tokio?", "How do I learn German?"),
    ],
)
def test_a_wish_fits_where_its_condition_says(scopes, when, inside, outside):
    lesson = wish(when)
    assert scopes.fitting(inside, [lesson]) == [lesson]
    assert scopes.fitting(outside, [lesson]) == []


@pytest.mark.parametrize("when", ["''", "?", "not", "(", "when I say \\", "a" * 5000, "\ud83d", " "])
def test_any_condition_can_be_read(scopes, when):
    always = wish(None)
    assert always in scopes.fitting("Hello", [wish(when), always])
    assert always in scopes.fitting("", [wish(when), always])


def test_a_fact_fits_what_asks_for_it_and_what_it_bears_on(scopes):
    facts = server, allergy = [
        fact("Our staging server is called heron-2."),
        fact("I'm allergic to peanuts."),
    ]
    assert scopes.fitting("What's the staging box named?", facts) == [server]
    assert scopes.fitting("Suggest a snack for the train.", facts) == [allergy]
    assert scopes.fitting("Who was Joan of Arc?", facts) == []


def test_only_the_best_few_facts_fit(scopes):
    facts = [fact(f"My {pet} is called Pip.") for pet in ("dog", "cat", "parrot", "rabbit", "horse")]
    found = scopes.fitting("What is my dog called?", [*facts, wish(None)])
    assert len(found) == MAX_FACTS + 1
    assert found[0] == facts[0]


def test_a_request_is_embedded_only_if_needed_and_only_at_its_ends(embedder):
    watched = Watched(embedder)
    scopes = Scopes(watched)
    always, asked, retry = wish(None), wish("I end with ?"), Lesson("r", "Retry.", kind=LessonKind.RETRY)
    assert scopes.fitting("Why?", [retry, asked, always]) == [asked, always]
    assert watched.texts == []

    huge, lessons = "Lorem ipsum. " * 500_000 + "How do I roast a chicken?", [wish("cooking"), wish("cars")]
    for _ in range(2):
        assert scopes.fitting(huge, lessons) == lessons[:1]
    assert [len(text) for text in watched.texts] == [300, 300]


def test_the_end_of_a_long_request_is_read_in_a_dense_script(scopes):
    request = "会议记录已经发给大家。" * 35 + "我想学做饭，红烧肉怎么做？需要哪些调料，要炖多久？" * 4
    assert scopes.fitting(request, [wish("cooking")])


@pytest.mark.parametrize("when", ["I ask about cooking", "chess", "my message ends with ?"])
def test_the_requests_to_train_on_agree_with_fitting(scopes, when):
    lesson = wish(when)
    found = scopes.requests(lesson)
    every = found.inside + found.near + found.far
    assert len(every) == len(set(every))
    for requests, expected in ((found.inside, [lesson]), (found.near, []), (found.far, [])):
        assert [scopes.fitting(request, [lesson]) for request in requests[:2] + requests[-2:]] == [
            expected
        ] * 4


def test_the_requests_outside_a_scope_have_writing_tasks_and_word_problems(scopes):
    found = scopes.requests(wish("cooking"))
    topics = {
        name for topic in bank.read_topics() if {*topic.requests} & {*found.far[:12]} for name in topic.names
    }
    assert len(found.inside) == MAX_INSIDE
    assert {"emails", "poems", "word problems"} <= topics


@pytest.mark.parametrize("when", ["photography", "hiking", "knitting or sewing"])
def test_a_narrow_subject_gets_requests_that_mostly_do_not_name_it(scopes, when):
    inside = scopes.requests(wish(when)).inside
    assert len(inside) >= 24
    assert sum(bool(keywords(when) & keywords(request)) for request in inside) < len(inside) / 2


@pytest.mark.parametrize(
    ("phrase", "subject"),
    [
        ("playing chess", "chess"),
        ("chess games", "chess"),
        ("dinosaur", "dinosaurs"),
        ("dating", "dating"),
        ("Go", "Go"),
        *((phrase, None) for phrase in ("go", "training", "books", "fish", "Italian wine", "")),
    ],
)
def test_a_phrase_names_a_subject_of_the_library_or_none(embedder, phrase, subject):
    shipped = Library.load(embedder)
    number = shipped.named(phrase)
    assert number is None if subject is None else subject in shipped.subjects[number].names


def test_the_shipped_centres_are_those_of_the_shipped_requests(embedder):
    with np.load(library.CENTRES) as shipped:
        assert shipped["fingerprint"] == Library.load(embedder).fingerprint(), (
            "python -m openclaw.lessons.library"
        )


def test_only_another_embedder_has_to_embed_a_subject(embedder):
    ours, other = Watched(embedder), Watched(embedder)
    ours.gives, other.gives = embedder.gives, lambda _: False
    np.testing.assert_allclose(Library(ours).centre(7), Library(other).centre(7), atol=1e-3)
    assert (ours.texts, other.texts) == ([], Library.load(embedder).subjects[7].requests)


def test_a_subject_that_the_bank_lacks_gets_no_requests(scopes):
    assert scopes.requests(wish("when I ask about Project Falcon")).inside == ()


def test_a_wish_for_every_request_gets_a_spread_that_shows_it(scopes):
    topic_of = {request: topic.names[0] for topic in bank.read_topics() for request in topic.requests}
    metres = [topic_of[request] for request in scopes.requests(wish(None, "Use metres.")).inside]
    french = scopes.requests(wish(None, "Answer in French."))
    assert MAX_INSIDE / 2 < metres.count("measurements") < MAX_INSIDE
    assert len({topic_of[request] for request in french.inside}) > 30
    assert french.near == french.far == ()


def test_no_request_ships_twice(embedder):
    topics = bank.read_topics() + Library.load(embedder).subjects
    requests = [request.casefold() for topic in topics for request in topic.requests]
    assert len(requests) == len(set(requests))


def test_stored_vectors_are_computed_once_and_survive_a_bad_cache(embedder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    watched = Watched(embedder)
    first = bank.stored_vectors(watched, ["one", "two"])
    np.testing.assert_array_equal(bank.stored_vectors(watched, ["two", "three", "one"])[[2, 0]], first)
    assert watched.texts == ["one", "two", "three"]

    (file,) = tmp_path.rglob("*.npz")
    file.write_bytes(file.read_bytes()[:500])
    np.testing.assert_allclose(bank.stored_vectors(watched, ["one", "two"]), first, atol=1e-5)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(file))  # no folder can be made there
    np.testing.assert_allclose(bank.stored_vectors(watched, ["one", "two"]), first, atol=1e-5)
