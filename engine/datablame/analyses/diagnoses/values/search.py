"""Every oddity of a table. No model has a part in finding them."""

from datablame.analyses.columns.cells import Cells
from datablame.analyses.diagnoses.values import ends, mixtures
from datablame.analyses.diagnoses.values.oddity import Oddity
from datablame.analyses.diagnoses.values.witnesses import Witnesses
from datablame.progress import track


def oddities(cells: Cells) -> list[Oddity]:
    witnesses, found, ordered = Witnesses(cells), [], []
    for column in track([*cells.features, cells.label], "Looking for odd values"):
        is_label = column is cells.label
        units = mixtures.mixed_units(column, witnesses) if column.is_ordered else None
        found += (
            [units] if is_label else [units, mixtures.numbers_as_text(column), mixtures.telling_gaps(column, cells)]
        )
        ordered += [column] * (column.is_ordered and units is None)
    return ends.find(ordered, cells) + [one for one in found if one is not None]
