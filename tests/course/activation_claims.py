"""Reads the contexts, the shading and the steering that a lesson's step shows."""

from tests.pages import text_of, walk


def matches(shown):
    """Each match's word, its sentence without spaces, and its cosine."""
    rows = [node["children"] for node in walk(shown.evidence("contexts")) if node["tag"] == "li"]
    return [(text_of(span["children"][1]), text_of(span).replace(" ", ""), text_of(value)) for span, value in rows]


def words(shown):
    return [word for word, _, _ in matches(shown)]


def are_about(shown, count, clues):
    """Whether each of the first sentences holds one of the clues to a sense."""
    return all(any(clue in sentence for clue in clues.split()) for _, sentence, _ in matches(shown)[:count])


def scores(shown):
    tokens = [
        node["children"] for node in walk(shown.evidence("concept")) if node["attributes"].get("class") == "token"
    ]
    return {text_of(token): float(text_of(score)) for token, score in tokens}


def shifts(shown):
    """By answer: its probability in the plain run and now, and its lowest and highest in random directions."""
    return {
        label: (float(plain), float(now), *map(float, by_chance.split(" – ")))
        for label, plain, now, by_chance in shown.rows("steering")
    }


def chance_does_little(shown):
    return all(abs(each - plain) < 0.05 for plain, _, *by_chance in shifts(shown).values() for each in by_chance)


def examples(step):
    return " ".join(step.step.page.concept.typed.typed)
