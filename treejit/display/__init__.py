"""All that is shown to a user: pictures of trees, plots, the report and the editor."""
