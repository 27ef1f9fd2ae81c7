"""Render a page as HTML, Markdown, LaTeX or terminal text."""
