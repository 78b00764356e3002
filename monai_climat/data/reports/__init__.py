"""The table of studies, and the text and findings of its reports."""
