"""The papers' own figures, to stand beside ours."""

# Hemmer et al. 2023, on CIFAR-100, in percent.
LABELS_PER_CLASS = (2, 4, 6, 10, 20, 50, 250)
TABLE_1 = {  # mean F0.5
    ("H60", "embedding_nn"): (75.74, 77.57, 79.32, 79.46, 80.78, 81.47, 83.77),
    ("H60", "embedding_svm"): (74.49, 79.49, 81.61, 81.81, 84.69, 86.41, 89.16),
    ("H60", "embedding_fixmatch"): (79.69, 80.52, 84.06, 83.82, 85.50, 86.04, 86.95),
    ("H60", "embedding_comatch"): (79.65, 80.88, 84.01, 83.74, 85.38, 85.95, 86.87),
    ("H90", "embedding_nn"): (92.10, 92.35, 92.70, 92.86, 93.48, 93.63, 93.68),
    ("H90", "embedding_svm"): (92.08, 93.00, 93.46, 93.78, 94.21, 95.53, 96.38),
    ("H90", "embedding_fixmatch"): (92.44, 93.82, 95.34, 95.02, 95.70, 95.81, 96.25),
    ("H90", "embedding_comatch"): (94.75, 95.10, 95.46, 95.11, 95.58, 95.63, 96.14),
}
CLASSIFIER_ALONE = 77.9
EXPERT_ALONE = {"H60": 67.9, "H90": 92.5}
# Of the accuracy with complete answers: the softmax surrogate, Embedding-SSL, 6 labels a class.
SHARE_OF_COMPLETE = {"H60": 99.02, "H90": 98.81}

# Strong et al. 2026: AURSAC by (data set, experts, shift).
_METHODS = ("ifd", "pop_qc", "pop_qi")
AURSAC = {
    setting: dict(zip(_METHODS, figures, strict=True))
    for setting, figures in {
        ("dermamnist", "variable", "id"): (0.80, 0.78, 0.78),
        ("dermamnist", "variable", "ood"): (0.77, 0.73, 0.73),
        ("bloodmnist", "variable", "id"): (0.81, 0.78, 0.77),
        ("bloodmnist", "variable", "ood"): (0.80, 0.74, 0.74),
        ("imagenet16h", "real", "ood"): (0.66, 0.61, 0.63),
    }.items()
}
