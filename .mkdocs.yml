site_name: sandwich_opt
theme:
  name: material
  font: false
nav:
  - Getting started: index.md
  - Writing a problem: problems.md
  - Methods: methods.md
  - Coming from other tools: coming-from.md
  - Proving an answer: proofs.md
  - Gallery: gallery.md
  - The sandwich: sandwich.md
  - Kernels and novelty: novelty.md
  - Large and sparse data: large-data.md
  - Minimum zones: metrology.md
  - RLMNN: rlmnn.md
  - LMNN: lmnn.md
  - Extending: extending.md
  - Solvers: solvers.md
  - Comparing methods and solvers: comparing.md
  - Teaching: teaching.md
  - Command line: command-line.md
  - File formats: files.md
  - Benchmarks: benchmarks.md
  - Limits: limits.md
  - Departures from the papers: departures.md
  - Architecture: architecture.md
  - Upgrading: changelog.md
  - API: api.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-mml-chtml.js
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            inherited_members: true
            filters: ["!^_"]
            show_bases: false
            show_root_heading: true
            show_source: false
            heading_level: 3
