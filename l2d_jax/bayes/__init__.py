"""Our model of experts' skill and answers: its fit, hidden labels, drift, and the worth of an answer."""
