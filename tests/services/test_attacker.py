"""The built-in attacks, the attacker stage, and the review of attacked texts."""

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from tests.support import tiny
from tests.support.inputs import SMALL_CHAT_MODEL
from tests.support.stages import run_stage
from watershed.attack import Tools
from watershed.benchmark.spec.marking import DEFAULT_INSTRUCTION
from watershed.common.parquet import read_rows, write_rows
from watershed.contracts.v1.stages_pb2 import AttackParams, GenerateParams, ModelRef
from watershed.contracts.v1.tables_pb2 import Passage, Response, Review
from watershed.engine.seq2seq import Seq2Seq
from watershed_services.attacker.dipper import Dipper
from watershed_services.attacker.paraphrase import Paraphrase
from watershed_services.attacker.pegasus import Pegasus
from watershed_services.attacker.synonyms import Synonyms
from watershed_services.attacker.token_drop import TokenDrop

NEWS_TEXT = "The mayor opened the bridge on Monday. Many came to watch. The work took three years. It rained."


def write_passages(path, texts):
    write_rows(path, Passage, [Passage(id=str(index), text=text) for index, text in enumerate(texts)])


@given(st.integers(1, 200), st.floats(0.01, 0.99), st.integers(0, 100))
def test_token_drop_keeps_the_expected_word_count_in_order(word_count, rate, seed):
    text = " ".join(str(index) for index in range(word_count))
    (attacked_text,) = TokenDrop(rate=rate).apply([text], [seed], Tools())
    remaining_indices = [int(word) for word in attacked_text.split()]
    assert remaining_indices == sorted(set(remaining_indices))
    assert len(remaining_indices) == max(word_count - round(rate * word_count), 1)


def test_attacked_row_is_independent_of_its_shard_and_keeps_its_columns(tmp_path):
    rows = [
        Response(id=str(index), prompt="p", text=text) for index, text in enumerate(tiny.make_sentences(6))
    ]

    def attack_shard(shard, directory):
        write_rows(directory / "in/texts.parquet", Response, shard)
        run_stage("attacker", AttackParams(name="token_drop", params_json='{"rate": 0.5}'), directory)
        return read_rows(directory / "out/texts.parquet", Response)

    attacked_rows = attack_shard(rows, tmp_path / "all")
    assert attacked_rows[3:] == attack_shard(rows[3:], tmp_path / "half")
    assert {row.prompt for row in attacked_rows} == {"p"}
    assert {len(row.text.split()) for row in attacked_rows} == {6}


def test_synonyms_replaces_only_the_given_fraction_of_content_words():
    text = "The Big House was big, and it has a big  car;\nthey will buy x_big big big big big big."
    (fully_replaced,) = Synonyms(rate=1).apply([text], [0], Tools())
    first_line, second_line = fully_replaced.split(";\n")
    prefix, car_synonym = first_line.split("  ")
    assert prefix == "The Big House was large, and it has a large"
    assert car_synonym in ("auto", "automobile", "machine", "motorcar")
    assert second_line == "they will purchase x_big large large large large large."

    (partly_replaced,) = Synonyms(rate=0.3).apply([text], [0], Tools())
    word_pairs = zip(text.split(), partly_replaced.split(), strict=True)
    changed_words = [original for original, replacement in word_pairs if original != replacement]
    assert len(changed_words) == 3


def test_paraphrase_with_a_real_chat_model_gives_distinct_rewrites():
    attack = Paraphrase(instruction=DEFAULT_INSTRUCTION, sampling={"temperature": 1})
    rewrites = attack.apply([NEWS_TEXT] * 6, range(6), Tools({"model": ModelRef(name=SMALL_CHAT_MODEL)}))
    on_topic_rewrites = {rewrite for rewrite in rewrites if "bridge" in rewrite}
    assert len(on_topic_rewrites - {NEWS_TEXT}) >= 2


def test_dipper_conditions_each_window_on_the_previous_rewrite_with_a_real_t5(monkeypatch):
    prompt_batches = []
    output_batches = []
    original_generate = Seq2Seq.generate

    def record_generate(self, prompts, *args, **options):
        outputs = original_generate(self, prompts, *args, **options)
        prompt_batches.append(prompts)
        output_batches.append(outputs)
        return outputs

    monkeypatch.setattr(Seq2Seq, "generate", record_generate)
    t5_model = ModelRef(name="google/flan-t5-small")
    tools = Tools({"model": t5_model, "tokenizer": t5_model})
    attack = Dipper(lexical_diversity=20, order_diversity=40)
    (attacked_text,) = attack.apply([NEWS_TEXT], [1], tools)

    [[first_prompt], [second_prompt]] = prompt_batches
    [[first_rewrite], [second_rewrite]] = output_batches
    assert first_prompt == f"lexical = 80, order = 60 <sent> {NEWS_TEXT.removesuffix(' It rained.')} </sent>"
    assert second_prompt == f"lexical = 80, order = 60 {first_rewrite} <sent> It rained. </sent>"
    assert attacked_text == f"{first_rewrite} {second_rewrite}"
    batched_texts = attack.apply(["Another text is beside it.", NEWS_TEXT], [5, 1], tools)
    assert batched_texts[1] == attacked_text


def test_pegasus_matches_beam_search_and_skips_overlong_sentences(tmp_path):
    pegasus_directory = tiny.save_seq2seq(tmp_path, "pegasus")
    (sentence,) = tiny.make_sentences(1)
    (overlong_sentence,) = tiny.make_sentences(1, word_count=70)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(pegasus_directory)
    encoded_sentence = tiny.get_tokenizer()(sentence, return_tensors="pt")
    token_ids = network.generate(**encoded_sentence, num_beams=3, max_length=40, forced_eos_token_id=None)
    expected_rewrite = tiny.get_tokenizer().decode(token_ids[0], skip_special_tokens=True).strip()

    tools = Tools({"model": ModelRef(name=str(pegasus_directory))})
    attacked_texts = Pegasus(beams=3).apply([f"{sentence}\n{overlong_sentence}", ""], [0, 0], tools)
    assert attacked_texts == [f"{expected_rewrite} {overlong_sentence}", ""]


def test_review_classifies_failed_attacks_and_restores_their_input(tmp_path):
    valid_rewrite = NEWS_TEXT.replace("opened", "inaugurated")
    failure_by_output = {
        valid_rewrite: "",
        " ": "empty",
        "The mayor.": "length changed",
        "bridge mayor " * 9: "repeats itself",
        "Whisk two eggs with sugar, fold in the flour, and bake until golden on top.": "meaning lost",
    }
    embedder = {"name": "sentence-transformers/all-MiniLM-L6-v2"}
    embed_directory = tmp_path / "embed"
    write_passages(embed_directory / "in/texts.parquet", [NEWS_TEXT] * 5)
    run_stage("generator", GenerateParams(model=embedder, embed={}), embed_directory)

    review_directory = tmp_path / "review"
    write_passages(review_directory / "in/texts.parquet", [NEWS_TEXT] * 5)
    write_passages(review_directory / "in/attacked.parquet", failure_by_output)
    (embed_directory / "out/vectors.parquet").rename(review_directory / "in/vectors.parquet")
    run_stage("generator", GenerateParams(model=embedder, review={"min_similarity": 0.5}), review_directory)

    reviews = read_rows(review_directory / "out/reviews.parquet", Review)
    assert [row.failure for row in reviews] == list(failure_by_output.values())
    assert reviews[0].similarity == pytest.approx(0.9, abs=0.09)
    output_texts = [row.text for row in read_rows(review_directory / "out/texts.parquet", Passage)]
    assert output_texts == [valid_rewrite] + [NEWS_TEXT] * 4
