site_name: fastclust
site_description: Fast k-means, fuzzy, hierarchical and spectral clustering for Python
strict: true
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2

nav:
  - Home: index.md
  - Start:
      - which-method.md
      - migrating.md
      - command.md
  - Methods:
      - kmeans.md
      - mini-batch.md
      - bisecting.md
      - fuzzy.md
      - hierarchical.md
      - spectral.md
      - k-medoids.md
      - isodata.md
  - Tasks:
      - choosing-k.md
      - mixed-data.md
      - large-data.md
      - plots.md
  - Reference:
      - api.md
      - benchmarks.md
      - platforms.md
  - Development:
      - architecture.md
      - implementations.md
      - contributing.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            merge_init_into_class: true
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
