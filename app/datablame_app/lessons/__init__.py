"""The lessons of the Learn page. Each is a small seeded problem, and the widgets that let one play with it."""
