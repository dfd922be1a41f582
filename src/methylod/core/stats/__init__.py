"""Statistics on the estimates: regression, ratios, accuracy and enrichment."""
