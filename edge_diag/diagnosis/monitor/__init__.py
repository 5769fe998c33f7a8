"""The model of normal behaviour: expected values, the anomaly score and the suspect."""
