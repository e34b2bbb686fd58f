import adfit

LINEAR_RECIPE = adfit.Recipe("linear")
SPLIT_LABELS = ["train"] * 180 + ["valid"] * 40 + ["test"] * 80  # for the rows of `synthetic_dataset`


def train_on_table(synthetic_dataset, table, targets, recipe=None, output_directory="run"):
    """Train on a modified table of `synthetic_dataset`, and return the evaluation."""
    table_path = synthetic_dataset.save_table(table)
    return adfit.train(table_path, targets, output_directory, synthetic_dataset.cache_directory, recipe=recipe)
