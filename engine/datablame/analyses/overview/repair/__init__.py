"""The repair: the changes that earn their place, their honest gain, and the data that they leave."""
