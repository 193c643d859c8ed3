"""What do these methods mean?"""

from datablame_app.components.shared import url_choice
from datablame_app.lessons import boundary, families, outliers, overlooked_row, tangent

LESSONS = {
    "outliers": ("One outlier", outliers.show),
    "classifier": ("Who moves the boundary?", boundary.show),
    "weight": ("The tangent", tangent.show),
    "overlooked": ("An overlooked row", overlooked_row.show),
    "family": ("The family tree", families.show),
}

lesson = url_choice.pick("Lesson", {name: title for name, (title, _) in LESSONS.items()})
_, show_lesson = LESSONS[lesson]
show_lesson()
