"""Times fyfp beside its peers. Run ``python -m validation.benchmark`` in a clone."""
