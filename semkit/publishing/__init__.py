"""Tables in APA style, the methods paragraph and the HTML report."""
