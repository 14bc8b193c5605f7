"""The database and the folder of received files."""
