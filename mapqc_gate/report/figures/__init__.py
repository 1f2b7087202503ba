"""What each figure shows, as panels that the SVG templates in `templates/figures/` draw."""
