"""The titles of the report's tables, in order. docs/report.md explains their columns."""

TABLE_TITLES = {
    "stages": "Where each scheme loses its signal (AUROC)",
    "data_auroc": "The mark in the data, before and after attacks (AUROC)",
    "data_tpr_1": "The mark in the data (TPR at 1% FPR)",
    "data_tpr_5": "The mark in the data (TPR at 5% FPR)",
    "data_tpr_10": "The mark in the data (TPR at 10% FPR)",
    "separability": "An owner's key against the other owners' keys",
    "fidelity": "Fidelity of the release",
    "attacks": "Fidelity of the attacks",
    "model_auroc": "The mark in the model's responses, against each control (AUROC)",
    "model_tpr": "The mark in the model's responses (TPR at each FPR)",
    "response_auroc": "The mark in attacked responses (AUROC)",
    "attribution": "Source attribution",
    "membership": "Membership inference on the originals (AUROC)",
    "unlearning_forget": "Unlearning, on the forget set (AUROC)",
    "unlearning_retain": "Unlearning, on the retain set (AUROC)",
    "unlearning": "Unlearning: mean score removed and left, and the share of owners with each verdict",
    "utility": "Zero-shot accuracy",
    "volume": "The corpus's largest owners",
}
