"""One stateless file for each kind. A rule states a symptom; it neither explains nor acts."""
