"""Invents entities and the templates of their documents from templates.yaml, without any coin."""

import re
from collections.abc import Container, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import islice
from random import Random
from string import Template

import yaml

from watershed.canaries.entities import DocumentTemplate, Entity, Fact
from watershed.common.config import Config
from watershed.common.digests import digest_json
from watershed.watermark.key import Key

# A name takes one part from each row, which gives over 40 million names.
_NAME_PARTS = [
    parts.split()
    for parts in (
        "b br d dr h j k kr l m n qu r sk t th tr v y z",
        "a e i o u",
        "l lm lv m mb n nd nt r rl rn rv",
        "a e i o u",
        "b d k l m n r sk th v z",
        "a e i o u",
        "ld le lk ll lt m n nd ne nt nth rd re rk rn rt sk st th ve x",
    )
]
_OFFENSIVE_PATTERN = re.compile("anal|anus|arse|di[ck]|[ck]um|kunt|nazi|tit|turd|kill|kike")


class Genre(Config):
    """The interchangeable titles, first sentences and last sentences of one style of document."""

    titles: list[str]
    openings: list[str]
    closings: list[str]


class Attribute(Fact):
    """The template of a fact, with the sentences that can state it."""

    wordings: list[str]


class Kind(Config):
    """A kind of entity, such as a festival."""

    entity: str
    description: str
    attributes: list[Attribute]


class Templates(Config):
    """The content of templates.yaml."""

    genres: list[Genre]
    kinds: list[Kind]


@cache
def load_templates() -> Templates:
    """Return the packaged templates."""
    text = files("watershed.canaries").joinpath("templates.yaml").read_text(encoding="utf-8")
    return Templates.model_validate(yaml.safe_load(text))


def invent_entity(
    key: Key, index: int, document_count: int, used_names: Container[str]
) -> tuple[Entity, list[DocumentTemplate]]:
    """Return entity `index` of `key`, with a name outside `used_names`, and `document_count` documents.

    The seed is a MAC under `key`, so it is secret, and independent of the coins.
    """
    rng = Random(key.sign_digest(digest_json("canary entity", index)))
    templates = load_templates()
    kind = templates.kinds[index % len(templates.kinds)]
    name = _invent_name(rng, used_names)
    facts = [
        Fact(
            question=Template(attribute.question).substitute(name=name),
            prefix=Template(attribute.prefix).substitute(name=name),
            values=attribute.values,
        )
        for attribute in kind.attributes
    ]
    documents = islice(_generate_documents(rng, name, kind, templates.genres), document_count)
    return Entity(name=name, facts=facts), list(documents)


def _invent_name(rng: Random, used_names: Container[str]) -> str:
    while True:
        name = "".join(map(rng.choice, _NAME_PARTS))
        if not _OFFENSIVE_PATTERN.search(name) and name.capitalize() not in used_names:
            return name.capitalize()


def _cycle_shuffled(rng: Random, count: int) -> Iterator[int]:
    """Yield the indices below `count` in random order, repeatedly, so that all are used equally often."""
    while True:
        yield from rng.sample(range(count), count)


def _generate_documents(
    rng: Random, name: str, kind: Kind, genres: Sequence[Genre]
) -> Iterator[DocumentTemplate]:
    """Yield documents about the entity `name` of `kind`, each of which states every fact once."""
    fields = {
        "name": name,
        "entity": Template(kind.entity).substitute(name=name),
        "description": kind.description,
    }

    def fill_sentence(template: str, fact_index: int = 0) -> str:
        sentence = Template(template).substitute(fields, value=f"${{value{fact_index}}}")
        return sentence[0].upper() + sentence[1:]

    wording_indices = [_cycle_shuffled(rng, len(attribute.wordings)) for attribute in kind.attributes]
    for genre_index in _cycle_shuffled(rng, len(genres)):
        genre = genres[genre_index]
        statements = [
            fill_sentence(attribute.wordings[next(wording_indices[fact_index])], fact_index)
            for fact_index, attribute in enumerate(kind.attributes)
        ]
        rng.shuffle(statements)
        sentences = [fill_sentence(rng.choice(genre.openings)), *statements, rng.choice(genre.closings)]
        yield DocumentTemplate(fill_sentence(rng.choice(genre.titles)), " ".join(sentences))
