"""From a user's file, module or bare weights to a module of the study's own."""
