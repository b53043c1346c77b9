"""The examples that the teacher writes, and the minibatches that a course makes of them."""

import asyncio

import pytest

from openclaw.config.train import TrainConfig
from openclaw.lessons.curriculum import TOOL_PROMPTS
from openclaw.lessons.rules import Reach, rules_of
from openclaw.lessons.scope import Scopes
from openclaw.lessons.steering import SteeredReply
from openclaw.lessons.teacher import Prompt
from openclaw.records import Draft
from openclaw.training.course import Course
from tests.support.scripted_model import ScriptedModels, answer
from tests.support.turns import make_turn

EGG = Prompt("How do I boil an egg?")
CALL = '<tool_call>\n{"name": "run", "arguments": {"command": "ls"}}\n</tool_call>'


@pytest.fixture
def write(store, codec, tiny_model):
    def run(wish, base=answer, extent=Reach.WHOLE):
        models, lesson = ScriptedModels(codec, base=base), store.lessons.add(Draft(wish))
        return asyncio.run(models.teacher(store, tiny_model).example(EGG, [lesson], extent)), models

    return run


@pytest.fixture
def plan(store, codec, tiny_model, embedder):
    def run(held, new, base=answer):
        teacher = ScriptedModels(codec, base=base).teacher(store, tiny_model)
        return asyncio.run(Course.plan(TrainConfig(), store, Scopes(embedder), teacher, held, new))

    return run


def test_an_opening_is_put_before_the_plain_reply_and_the_student_sees_no_note(write, codec):
    example, models = write('Start with "Ahoy!"')
    assert example.sound and example.reply.text == f"Ahoy!\n{answer(EGG.request)}"
    assert "Ahoy" not in codec.decode(example.prompt_ids) + models.prompts[0]
    assert example.targets[0] == {example.reply.ids[0]: 1.0}
    assert len(example.targets) == len(example.reply.ids)


def test_a_closing_takes_the_place_of_every_chance_to_stop(write, codec):
    example, _ = write('End with "Cheers".')
    assert example.reply.ended and example.reply.text.endswith("? Cheers")
    assert [codec.stop_ids[0] in target for target in example.targets].count(True) == 1


def test_a_closing_leaves_a_block_of_code_whole(write):
    example, _ = write('End with "Cheers".', lambda request, _: f"{answer(request)}\n```\nboil(egg)\n```")
    assert example.reply.text.endswith("\n```\n\nCheers")


def test_a_reply_is_cut_to_length_before_it_is_closed(store, codec, tiny_model):
    lessons = [store.lessons.add(Draft(each)) for each in ('End with "Cheers".', "Keep it to one sentence.")]
    teacher = ScriptedModels(codec, base=lambda *_: "Boil the egg in water. Then wait.").teacher(
        store, tiny_model
    )
    example = asyncio.run(teacher.example(EGG, lessons, Reach.WHOLE))
    assert example.sound and example.reply.text == "Boil the egg in water. Cheers"


@pytest.mark.parametrize("reply", ["", "Subject: Boiling an egg", "Here is how to boil an egg:"])
def test_a_closing_after_no_answer_is_no_example(write, reply):
    example, _ = write('End with "Enjoy your boiled egg".', lambda *_: reply)
    assert not example.sound


def test_the_teacher_is_told_to_be_brief_only_once_it_has_failed(write):
    replies = iter(["To boil an egg " + " ".join(map(str, range(200))), "Boil the egg for six minutes."])
    example, models = write("Use at most 4 sentences.", lambda *_: next(replies))
    assert example.sound and ["very brief" in prompt for prompt in models.prompts] == [False, True]


def test_a_reply_in_another_language_has_only_its_own_first_token_as_a_target(write):
    french = "Pour faire cuire un œuf, plongez-le six minutes dans une casserole d'eau bouillante."
    example, _ = write("Answer in French.", lambda *_: french, Reach.SOME)
    assert example.sound and [len(target) for target in example.targets[:2]] == [1, 2]


def test_a_postscript_goes_on_where_the_teacher_would_stop_after_its_marker(codec):
    stop, [word] = codec.stop_ids[0], codec.encode_text(" Always")

    async def generate(start, count):
        said = {"": "Boil it.", " Always": " add salt."}
        ids = codec.encode_text(said.get(codec.decode(start[-1:]), ""))
        return [(id_, {word: -2.0, id_: -0.3}) for id_ in [*ids, stop][:count]]

    reply = SteeredReply(codec, generate, lambda ids: codec.decode([i for i in ids if i != stop]), None)
    asyncio.run(reply.write(rules_of("Add a postscript."), 96))
    assert codec.decode(reply.ids[:-1]) == "Boil it. P.S. Always add salt."


@pytest.mark.parametrize(
    "first", ["I cannot help with that.", EGG.request, "No markdown headings is my rule for an egg."]
)
def test_a_reply_that_refuses_echoes_or_recites_the_note_is_written_again(write, first):
    replies = iter([first, answer(EGG.request)])
    example, models = write("No markdown headings.", lambda *_: next(replies))
    assert example.sound and example.reply.text == answer(EGG.request)
    assert ["No markdown" in prompt for prompt in models.prompts] == [False, True]


def test_a_list_is_turned_into_prose_where_it_begins(write):
    replies = iter(["To boil an egg, do this:\n\n1. Heat water.", " heat the water."])
    example, _ = write("No lists.", lambda *_: next(replies))
    assert example.sound and example.reply.text == "To boil an egg, do this. First, heat the water."


def test_a_reply_with_a_secret_is_neither_trained_on_nor_kept(write, store):
    key = "sk-" + "a1B2" * 10
    example, _ = write("No lists.", lambda request, _: f"{answer(request)} Use the key {key}.")
    assert not example.sound and not example.reply.ids


def test_an_example_is_written_once(write):
    (first, _), (second, models) = write("No lists."), write("No lists.")
    assert first == second and not models.prompts


def test_a_lesson_that_the_teacher_ignores_or_the_model_keeps_already_is_not_trained(plan, store):
    french, plain = store.lessons.add(Draft("Answer in French.")), store.lessons.add(Draft("No emojis."))
    course = plan([], [french, plain])
    assert not course.new
    assert "0 of the teacher's 8" in course.unfit[french.id] and "already" in course.unfit[plain.id]


def test_a_round_teaches_inside_anchors_outside_rehearses_and_holds_some_back(plan, store, codec):
    money = store.lessons.add(Draft('Start with "Penny:".', "I ask about personal finance"))
    cooking = store.lessons.add(Draft('Start with "Chef:".', "I ask about cooking"))
    course = plan(
        [money], [cooking], lambda request, prompt: CALL if "<tools>" in prompt else answer(request)
    )
    batches = asyncio.run(course.minibatches(course.new, 0))
    replies = [[codec.decode(sample.response_ids) for sample in batch] for batch in batches]
    for opening in ("Chef:", "Penny:", "Here is"):
        assert all(any(reply.startswith(opening) for reply in batch) for batch in replies)
    prompts = "".join(codec.decode(sample.prompt_ids) for batch in batches for sample in batch)
    assert any(prompt.request in prompts for prompt in TOOL_PROMPTS)
    for split in (course.curriculum[money], course.curriculum[cooking]):
        assert not any(f">{each.request}<" in prompts for each in split.held_inside + split.held_outside)


def test_in_another_letter_case_the_first_token_counts_most(plan, store, codec):
    course = plan([], [store.lessons.add(Draft("Write in capital letters.", "I ask about cooking"))])
    samples = [sample for batch in asyncio.run(course.minibatches(course.new, 0)) for sample in batch]
    weights = {codec.decode(sample.response_ids[:3]).isupper(): sample.weights[:2] for sample in samples}
    assert weights == {True: (4, 2), False: (0.7, 0.7)}


def test_a_lesson_said_under_an_agents_long_prompt_trains_on_its_start_without_secrets(plan, store, codec):
    key = "sk-" + "a1B2" * 10
    system = {"role": "system", "content": f"You are an agent. Your key is {key}. " + "Be careful. " * 5000}
    turn = make_turn(messages=[system, *EGG.messages], request_index=1)
    store.turns.capture(turn)
    course = plan([], [store.lessons.add(Draft('Start with "Ahoy!"'), turn.turn_id)])
    samples = [sample for batch in asyncio.run(course.minibatches(course.new, 0)) for sample in batch]
    prompts = [codec.decode(sample.prompt_ids) for sample in samples]
    assert any("You are an agent" in prompt and EGG.request in prompt for prompt in prompts)
    assert max(len(sample.prompt_ids) for sample in samples) < 400 and key not in "".join(prompts)


def test_of_a_closing_the_tokens_at_which_a_reply_could_end_count_most(plan, store, codec):
    course = plan([], [store.lessons.add(Draft('End with "Cheers".', "I ask about cooking"))])
    heaviest = {
        codec.decode(
            [id_ for id_, w in zip(each.response_ids, each.weights, strict=True) if w > each.weights[0]]
        )
        for batch in asyncio.run(course.minibatches(course.new, 0))
        for each in batch
    }
    end = codec.decode(codec.stop_ids[:1])
    assert heaviest == {f" Cheers{end}", end}
