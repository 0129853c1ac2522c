"""The report's section on the columns that were read as more than their cells."""

from treejit.data import Feature, Schema, parsing
from treejit.data.messages import count
from treejit.data.readings.calendar import CalendarPart
from treejit.display import markup
from treejit.display.page import Section
from treejit.model import Model, words

_MOST_LINES = 30
_MOST_EXAMPLES = 3


def readings(model: Model) -> Section | None:
    """Write the section on how columns were read, if any column needs a word."""
    schema = model.schema
    used_columns = set(schema.columns_of(model.used_features))
    items = []
    for column in sorted(range(schema.n_columns), key=lambda column: column not in used_columns):
        feature = schema.features[column]
        sentences = [
            *_on_text(feature),
            *_on_spellings(feature),
            *_on_calendar(schema, column),
            *_on_many_levels(schema, column, column in used_columns),
        ]
        if sentences:
            items.append(f"{words.label(feature.name)}: {' '.join(sentences)}")
    if not items:
        return None
    if len(items) > _MOST_LINES:
        items[_MOST_LINES:] = [f"And {count(len(items) - _MOST_LINES, 'more column')}."]
    return Section("How the columns were read", markup.bullets(items))


def _on_text(feature: Feature) -> list[str]:
    if not feature.text_format:
        return []
    if feature.text_format in parsing.NUMBER_FORMATS:
        sentences = [f"Its text is read as numbers, written like {feature.text_format}."]
    elif feature.text_format == parsing.ISO_8601:
        sentences = ["Its text is read as dates, with the year first."]
    else:
        sentences = [f"Its text is read as dates, in the format {feature.text_format}."]
    if feature.strays:
        strays = ", ".join(map(repr, feature.strays[:_MOST_EXAMPLES]))
        sentences.append(f"Other text, such as {strays}, counts as a gap.")
    return sentences


def _on_spellings(feature: Feature) -> list[str]:
    if not feature.variants:
        return []
    spelling, code = feature.variants[0]
    return [f"Spellings such as {spelling!r} and {feature.levels[code]!r} count as one level."]


def _on_calendar(schema: Schema, column: int) -> list[str]:
    searched = [i for i in schema.features_of(column) if i not in schema.unsearched]
    features = [schema.features[position] for position in searched]
    parts = [words.part(each) for each in features if isinstance(each.reading, CalendarPart)]
    if not parts:
        return []
    *others, last = parts
    listed = f"{', '.join(others)} and {last}" if others else last
    zone = schema.features[column].zone
    in_zone = f", in the time zone {zone}" if zone else ""
    return [f"A split may also ask for its {listed}{in_zone}."]


def _on_many_levels(schema: Schema, column: int, is_used: bool) -> list[str]:
    feature = schema.features[column]
    if not feature.is_judged:
        return []
    sentences = [
        f"It has {count(len(feature.levels), 'level')}, so it was judged out of sample: by how "
        "well some rows of a level foretell the others."
    ]
    if column not in schema.derived:
        fate = "only a person's split uses it" if is_used else "it is left unused"
        sentences.append(f"They did no better than chance, so {fate}.")
    elif not any(schema.features[schema.derived[column][0]].scores):
        sentences.append("They did no better than chance, so a split may ask only for its gaps.")
    return sentences
