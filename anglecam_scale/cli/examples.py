"""The examples that end each command's --help, as the words after its name."""

_OAKS = 'inat-api --taxon "Quercus robur" --limit 2000 --out oaks'

EXAMPLES = {
    "": [f"sweep {_OAKS}", "report oaks", "export --help"],
    "sweep": [
        _OAKS,
        "photos/ --out results",
        "photos/ --actor maize --layout field.csv --out trial",
    ],
    "query": [
        'oaks "FROM by_species"',
        'oaks "FROM by_biome" --format csv',
        'trial "FROM maize_leaves WHERE NOT counted"',
    ],
    "status": ["oaks"],
    "explore": ["oaks"],
    "exclude": ["oaks 131954837 --reason wilted", "oaks --from unusable.csv", "oaks"],
    "report": ["oaks", "oaks --no-photos --out oaks.html"],
    "export": [
        "oaks",
        "oaks --figure species --out species.pdf",
        "oaks --format svg --out figures",
        'oaks --sql "FROM by_species WHERE NOT thin" --out species.parquet',
    ],
    "cite": ["oaks"],
    "field": ["oaks leaves.csv"],
    "biomes": ["oaks --map resolve", "oaks --map zones.gpkg --field habitat"],
    "views": ["oaks"],
    "overlays": ["oaks --count 20 --out maps", "trial --count 20 --out checks"],
    "timeseries": ["frames/ --time-zone Europe/Berlin --out series"],
    "laser": ["scans/ --photos series --out laser"],
    "label": ["photos/", "oaks --purpose audit --out labels/audit", "trial --actor maize"],
    "audit": ["oaks labels/audit"],
    "train": ["labels/ --out mine.pth", "trial --actor maize --out mine.safetensors"],
    "retrain": ["labels/ canopy"],
    "evaluate": [
        "labels/ --model mine.pth --out scores",
        "manual.csv --actor maize --photos trial",
    ],
    "tilt": ["--model bundled"],
    "models": ["add canopy mine.pth", "list"],
    "models list": ["canopy"],
    "models add": ["canopy mine.pth"],
    "models use": ["canopy 2"],
    "models rollback": ["canopy"],
}
