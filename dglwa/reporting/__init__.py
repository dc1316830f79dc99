"""Results for people: a graph's summary, tables of metrics and the HTML report."""
