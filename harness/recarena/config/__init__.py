"""The experiment file: its schema, its YAML source and the checked plan."""
