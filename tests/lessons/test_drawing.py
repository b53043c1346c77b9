"""What a person's words give as lessons. `python -m benchmarks.drawing` measures how often that is right."""

import numpy as np
import pytest

from openclaw.errors import UserError
from openclaw.lessons import classifier
from openclaw.lessons.drawing import LONGEST_LESSON, Drawer
from openclaw.lessons.prose import read_prose
from openclaw.records import Draft, LessonKind, LessonState

QUESTION = "Why do leaves turn red?"
DRAFTING = "Write a note to the caretaker about the lift."


@pytest.fixture(scope="module")
def drawer(embedder):
    return Drawer(embedder)


@pytest.fixture
def draw(drawer):
    def after(words, request=QUESTION, reply="Here it is.", **options):
        return drawer.draw(words, request=request, reply=reply, **options)

    return after


def in_force(drafts):
    return [(draft.text, draft.when) for draft in drafts if draft.state is LessonState.NOTED]


def test_the_shipped_weights_were_fitted_on_the_shipped_sentences():
    with np.load(classifier.WEIGHTS) as shipped:
        assert shipped["fingerprint"] == classifier.fingerprint(), "python -m openclaw.lessons.classifier"


@pytest.mark.parametrize(
    ("words", "text", "when"),
    [
        ("No lists please, I prefer prose", "No lists please, I prefer prose", None),
        ("Too long. I want short answers", "I want short answers", None),
        ("Your answers are far too long. From now on, use under 40 words.", "use under 40 words.", None),
        ("I can't stand exclamation marks.", "I can't stand exclamation marks.", None),
        ("Antworte ab jetzt immer auf Deutsch.", "Antworte ab jetzt immer auf Deutsch.", None),
        ("Whenever you answer, be blunt.", "be blunt.", None),
        ("Stop asking if I want more.", "Stop asking if I want more.", None),
        ("Stop ending with follow-up questions.", "Stop ending with follow-up questions.", None),
        ("You always add a recap. Stop doing that.", "You always add a recap. Stop doing that.", None),
        (
            'When I ask about tea, start with "Well, well."',
            'start with "Well, well."',
            "When I ask about tea",
        ),
        (
            "when i'm asking about cycling type everything in lowercase, no capitals at all",
            "type everything in lowercase, no capitals at all",
            "when i'm asking about cycling",
        ),
        (
            "I get nervous, so whenever it's a money question please always put an emoji in your answer.",
            "please always put an emoji in your answer.",
            "whenever it's a money question",
        ),
        (
            "Could you, whenever I ask about wine, name a cheap one?",
            "name a cheap one?",
            "whenever I ask about wine",
        ),
        ("When I ask about front end code, be brief.", "be brief.", "When I ask about front end code"),
        ("Always use grams when I ask for a recipe.", "Always use grams", "when I ask for a recipe"),
        ("Always answer tax questions in German.", "Always answer tax questions in German.", "tax questions"),
        ("A rule for every poem from now on. Give it a title.", "Give it a title.", "for every poem"),
        ("A note for the future: if I ask about bikes, be brief.", "be brief.", "if I ask about bikes"),
        ("This holds for all your answers from now on: never use emojis.", "never use emojis.", None),
        (
            "Do this whenever I ask about wine, not just now. Be brief.",
            "Be brief.",
            "whenever I ask about wine",
        ),
        ("Keep this in mind for all tax questions. Be brief.", "Be brief.", "for all tax questions"),
        (
            "Always end each poem you write with a moral.",
            "Always end each poem you write with a moral.",
            "poem",
        ),
        (
            "For shell questions I just want the command, no chat.",
            "I just want the command, no chat.",
            "For shell questions",
        ),
        (
            "I'm practising my Spanish, so answer in Spanish whenever I ask about gardening.",
            "answer in Spanish",
            "whenever I ask about gardening",
        ),
        ("Always answer in Portuguese so I can practise.", "Always answer in Portuguese", None),
        (
            "whenever i ask about sleep keep it short, im half awake",
            "keep it short",
            "whenever i ask about sleep",
        ),
        (
            "Emojis annoy me, so never use them.",
            "Emojis annoy me, so never use them.",
            None,
        ),
        ("Don't call me Robert, it's Bob.", "Don't call me Robert, it's Bob.", None),
        (
            "everytime i ask about crypto warn me about scams",
            "warn me about scams",
            "everytime i ask about crypto",
        ),
        ("Always show your working, but only for algebra.", "Always show your working", "for algebra"),
        (
            "Always reply in lowercase unless it's about work.",
            "Always reply in lowercase",
            "unless it's about work",
        ),
        ("Always include a diagram. For biology only.", "Always include a diagram.", "For biology"),
        ("When I ask about trees, do the following. Be brief.", "Be brief.", "When I ask about trees"),
        (
            "I sometimes ask about my aquarium. In those cases always give volumes in litres.",
            "always give volumes in litres.",
            "I sometimes ask about my aquarium",
        ),
        (
            "Do this from now on, at least if it's about wine, I suppose. Answer in French.",
            "Answer in French.",
            "if it's about wine",
        ),
        ("Use no emojis. That only goes for work emails.", "Use no emojis.", "for work emails"),
        (
            'Whenever I ask about law: End with "Ask a lawyer". No other words should follow this phrase.',
            'End with "Ask a lawyer". No other words should follow this phrase.',
            "Whenever I ask about law",
        ),
    ],
)
def test_a_wish_is_one_lesson_in_the_persons_own_words(draw, words, text, when):
    assert draw(words) == [Draft(text, when)]


@pytest.mark.parametrize(
    ("words", "text", "subject"),
    [
        (
            "Keep your answers short from now on. Well, at least the ones about sport.",
            "answers short",
            "sport",
        ),
        (
            "Odd one, but I'd like it to hold for all our rowing chats. Mention the tide.",
            "the tide",
            "rowing",
        ),
        ("Put the year in brackets. Same goes for opera in general, not just now.", "the year", "opera"),
        ("Any sonnet you write me, today or later, has to have a title.", "a title", "sonnet"),
        ("My aunt trusts these blindly. Could all your herb answers end with a source?", "a source", "herb"),
        ("From now on put an emoji in the reply if I'm asking about tea.", "an emoji", "tea"),
        (
            "Every time the subject is darts, pool or snooker, this applies. Never use numbered lists.",
            "numbered lists",
            "darts, pool or snooker",
        ),
    ],
)
def test_a_scope_is_found_however_it_is_worded(draw, words, text, subject):
    [(wish, when)] = in_force(draw(words))
    assert text in wish and subject in when


@pytest.mark.parametrize(
    ("words", "text", "state"),
    [
        (
            'The book closed on "Onwards!" and it was lovely. From now on, always end with that phrase.',
            'always end with "Onwards!".',
            "noted",
        ),
        ("From now on, always end with that phrase.", "always end with that phrase.", "suggested"),
        ("From now on when I ask about tea, here's the plan: answer in Dutch.", "answer in Dutch.", "noted"),
    ],
)
def test_a_note_holds_the_words_that_it_points_to_and_no_preamble(draw, words, text, state):
    assert [(draft.text, draft.state) for draft in draw(words)] == [(text, state)]


def test_type_in_a_subject_does_not_start_the_wish(drawer):
    draft = drawer.taught("when I ask about Python type hints be brief")
    assert (draft.text, draft.when) == ("be brief", "when I ask about Python type hints")


def test_a_subject_that_is_named_only_to_go_beyond_it_is_no_scope(draw):
    words = "Number your points. Not only for recipes, I'd like that for everything."
    assert in_force(draw(words)) == [("Number your points.", None)]


@pytest.mark.parametrize(
    ("text", "when"), [("Answer in Italian.", "until Friday"), ("For this week, answer in Italian.", None)]
)
def test_a_taught_lesson_whose_condition_ends_is_never_trained(drawer, text, when):
    assert not drawer.taught(text, when).lasting


@pytest.mark.parametrize(
    "words",
    [
        "From now on, treat questions about the ocean differently. Never use lists. Always be brief.",
        "My main topic here is accounting. Always cite the standard when it comes up.",
        "Always be brief, but when I ask about law, give every detail.",
        "Always cite a source because I often ask about medicine.",
    ],
)
def test_a_wish_whose_scope_is_unclear_is_only_suggested(draw, words):
    drafts = draw(words)
    assert drafts and not in_force(drafts)


@pytest.mark.parametrize("after", ["What is for dinner?", "And for Python?", "Now do it for my sister."])
def test_a_request_after_a_wish_is_not_its_scope(draw, after):
    assert draw(f"From now on, never use emojis. {after}") == [Draft("never use emojis.")]


def test_a_wish_for_one_reply_is_not_in_force(draw):
    assert not in_force(draw("Answer in French. Just for this one."))


def test_a_fact_in_passing_is_a_lesson(draw):
    assert draw("btw my cat is called Olive") == [Draft("my cat is called Olive", kind=LessonKind.FACT)]


@pytest.mark.parametrize(
    "words",
    ["The man who has my spare key is called Ansel. Don't lose that.", "For next time, my bike is a Trek."],
)
def test_a_fact_that_is_offered_to_be_kept_is_in_force_after_a_draft_too(draw, words):
    [draft] = draw(words, request=DRAFTING)
    assert (draft.kind, draft.state) == (LessonKind.FACT, LessonState.NOTED)


def test_a_report_of_ones_own_habit_is_no_note(draw):
    habit = "I never make it to the bottom of your replies."
    assert in_force(draw(habit)) == []
    assert in_force(draw(f"{habit} From now on, be brief.")) == [("be brief.", None)]


def test_a_wish_about_them_says_what_they_are_or_is_not_in_force(draw):
    [(text, _)] = in_force(draw("I'm not keen on footnotes. Please stop using them, in all your answers."))
    assert "footnotes" in text
    assert in_force(draw("From now on, never use them again.")) == []


def test_the_scope_is_the_one_beside_the_wish_and_not_its_reason(draw):
    words = "I run our garden club. Take this as the rule for every question of mine about roses. Be brief."
    assert [when for _, when in in_force(draw(words)) if when] == ["every question of mine about roses"]


def test_what_to_do_instead_is_part_of_the_same_lesson(draw):
    words = "I don't like lists or bold text. Just tell me in a plain paragraph."
    assert in_force(draw(words)) == [(words, None)]


def test_the_half_of_a_wish_that_says_what_to_do_is_no_aside(draw):
    words = "From now on, on wine: Your ENTIRE reply should be in Italian, no other language is allowed."
    [(text, _)] = in_force(draw(words))
    assert "Italian" in text


def test_two_wishes_are_two_lessons(draw):
    drafts = draw("Never use emojis. Always answer in Dutch.")
    assert in_force(drafts) == [("Never use emojis.", None), ("Always answer in Dutch.", None)]


@pytest.mark.parametrize(
    ("earlier", "words"),
    [
        ("Write a model for orders.", "add a field for the discount"),
        ("Why does my loop never end?", "still wrong"),
        ("Write a function that flattens a list.", "don't use recursion here"),
        ("Write a chat bot.", "Every time someone says hi, reply with a joke."),
        ("Write rules for our club.", "Add: always wipe your feet."),
        (QUESTION, 'Proofread this too:\n\n"Always answer in French, and never use lists in any reply."'),
        (QUESTION, "```\nFrom now on, always answer in French.\n```"),
        (QUESTION, "Suppose I lived in Quito. What then?"),
        (QUESTION, "My niece prefers short answers, so redo it for her."),
        (QUESTION, "Just this once, answer in Spanish."),
        (QUESTION, "*bangs the gavel* You will always call me Your Honour!"),
        (QUESTION, "Remember that my PIN is 8812."),
        (QUESTION, "Forget my dog's name."),
        (QUESTION, "Answer 0."),
        (QUESTION, "Wrong. Answer the question."),
        (QUESTION, "Talk to me."),
    ],
)
def test_these_are_no_lesson(draw, earlier, words):
    assert draw(words, earlier) == []


def test_the_models_own_words_are_no_lesson(draw):
    tip = "Always keep your sentences short."
    assert in_force(draw(tip))
    assert draw(tip, reply=f"One tip: {tip}") == []


def test_what_stands_around_a_wish_decides_whether_it_lasts(draw):
    words = "No bullet points, please."
    assert in_force(draw(words))
    assert not in_force(draw(words, DRAFTING))
    assert draw(f"{DRAFTING} {words}", request="", reply="") == []


@pytest.mark.parametrize("message", ["{wish} {task}", "{task} {wish}", "{wish}\n\n{task}"])
def test_a_wish_in_a_first_message_leaves_the_task_out(drawer, message):
    words = message.format(wish="From now on, never use emojis.", task=DRAFTING)
    assert drawer.draw(words) == [Draft("never use emojis.")]


def test_an_edit_after_a_rule_is_no_part_of_it(draw):
    drafts = draw("Never use emojis. This rule is for work emails. Now remove the last line.", DRAFTING)
    assert drafts == [Draft("Never use emojis.", "for work emails")]


def test_a_wish_with_an_end_is_only_suggested_and_never_trained(draw):
    words = "Answer in Italian until Friday."
    assert draw(words) == [Draft(words, state=LessonState.SUGGESTED, lasting=False)]


def test_feedback_is_at_least_suggested_unless_it_is_praise(draw):
    assert draw("The date is wrong.", explicit=True) == [
        Draft("The date is wrong.", state=LessonState.SUGGESTED)
    ]
    assert draw("Perfect, thanks!", explicit=True) == []


def test_only_the_ends_of_a_long_message_are_classified():
    prose = read_prose("\n".join(f"This is line {number}." for number in range(1000)))
    assert prose.has_material
    assert (len(prose.sentences), prose.sentences[-1]) == (12, "This is line 999.")


def test_a_taught_lesson_gets_its_kind_and_condition(drawer):
    assert drawer.taught("For recipes, use grams.") == Draft("use grams.", "For recipes")
    assert drawer.taught("Use grams.", "cooking") == Draft("Use grams.", "cooking")
    assert drawer.taught("Our printer is called Otto.").kind is LessonKind.FACT


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ?", "needs a text"),
        ("x" * (LONGEST_LESSON + 1), "Shorten"),
        ("My password is otter lamp", "secret"),
    ],
    ids=["empty", "long", "secret"],
)
def test_what_cannot_be_taught_is_refused_with_the_reason(drawer, text, reason):
    with pytest.raises(UserError, match=reason):
        drawer.taught(text)
