import pytest

from openclaw.lessons.rules import is_imposed, rules_of, shows_late

FRENCH = "Pour bien dormir, il faut se coucher tous les soirs à la même heure et éviter le café."
ENGLISH = "To sleep well, go to bed at the same time every night and avoid coffee in the evening."


@pytest.mark.parametrize(
    ("wish", "obeys", "ignores"),
    [
        ('Start your answer with "Ahoy!"', "Ahoy! Boil it.", "Boil it. Ahoy!"),
        ("Never begin with 'Sure'.", "Boil it.", "Sure, boil it."),
        ("Sign off with “Cheers”", "Boil it.\n\nCheers!", "Cheers, boil it."),
        ("End with a question.", "Boil it. Is that clear?", "Is that clear? Boil it."),
        ("Add a postscript starting with P.S.", "Boil it.\nP.S. Use salt too.", "Boil it."),
        ("Answer in French.", FRENCH, ENGLISH),
        ("Answer in German.", "Die Sonne scheint heute nicht.", "The sun is not out today."),
        ("Don't answer in French, use English.", ENGLISH, FRENCH),
        ("Write in all caps.", "BOIL IT.", "Boil it."),
        ("lowercase only please", "boil it.", "Boil it."),
        ("Do not use any commas.", "Boil it and wait.", "Boil it, and wait."),
        ("No capitals at all.", "boil it.", "Boil it."),
        ("Can you quit using colons?", "Boil it at 7:30; wait.", "Do this: boil it."),
        ("No semicolons.", "Do this: boil it.", "Boil it; wait."),
        ('Make the last words "Enjoy it."', "Boil it. Enjoy it.", "Enjoy it. Boil it."),
        ("No emojis.", "Boil it.", "Boil it 🥚"),
        ("Use an emoji.", "Boil it 🥚", "Boil it."),
        ('Never use the word "art".', "Start the water.", "It is an art."),
        ("Keep it to one sentence.", "Boil it for 7.5 minutes.", "Boil it. Then wait."),
        ("Use at most two sentences.", "- Boil it.\n- Wait.", "- Boil it\n- Wait\n- Eat"),
        ("Use fewer than 4 words.", "Boil it well.", "Boil it very well."),
        ("No lists, please.", "Boil it, then wait.", "Do this:\n1. Boil it."),
        ("Use exactly 2 bullet points.", "- Boil\n- Wait", "- Boil\n- Wait\n- Eat"),
        ("Give me only the code.", "```py\nx = 1\n```", "Try:\n```py\nx = 1\n```"),
        ("Reply in JSON.", '{"step": "boil"}', "Boil it."),
    ],
)
def test_a_verifiable_wish_tells_a_reply_that_obeys_from_one_that_does_not(wish, obeys, ignores):
    rules = rules_of(wish)
    assert all(rule.is_kept(obeys) for rule in rules)
    assert not all(rule.is_kept(ignores) for rule in rules)


@pytest.mark.parametrize(
    "wish", ["Be warmer.", "Write at least 300 words.", "Teach me a word in French too."]
)
def test_a_wish_that_no_program_can_verify_has_no_rule(wish):
    assert rules_of(wish) == () and shows_late(wish)


def test_a_wish_that_shows_at_both_ends_needs_replies_that_end():
    assert shows_late("Put your answers in quotation marks.") and not shows_late("Reply in JSON.")


def test_an_example_stops_short_of_a_limit():
    [rule] = rules_of("Use at most four sentences.")
    assert rule.ending("Heat it. Boil it. Cool it. Peel it.") == "Heat it. Boil it. Cool it."
    assert rule.ending("Heat it. Boil it.") is None


def test_the_teacher_goes_without_the_note_only_if_rules_do_all_that_it_asks():
    assert is_imposed('Start with "Salt and pepper".')
    assert not is_imposed('Start with "Ahoy" and talk like a pirate.')
    assert not is_imposed("Answer in French.")


def test_a_reply_that_lacks_a_keyword_can_be_closed_with_it():
    [rule] = rules_of("Include keywords ['salt', 'sea'] in the response.")
    assert not rule.is_kept(ENGLISH)
    assert rule.is_kept(ENGLISH + rule.closing)


@pytest.mark.parametrize(
    ("wish", "opening", "closing"),
    [
        ('Please make "Stay safe." the last sentence of your reply.', "", " Stay safe."),
        ('Your final line should always be "Stay safe."', "", " Stay safe."),
        ('Use "Right then" as your opening words.', "Right then", ""),
    ],
)
def test_an_edge_may_be_named_by_its_place(wish, opening, closing):
    assert [(rule.opening, rule.closing) for rule in rules_of(wish)] == [(opening, closing)]
