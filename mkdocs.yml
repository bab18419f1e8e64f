site_name: uqzoo
site_description: A zoo of Bayesian models that say how far to trust a prediction
site_dir: build/site
strict: true
exclude_docs: |
  /site/
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # web fonts would be fetched from another host
  icon:
    logo: material/chart-bell-curve
  palette:
    primary: blue grey
    accent: blue
  features: [content.code.copy, navigation.footer, navigation.tabs, navigation.top, search.highlight]

extra:
  generator: false
  polyfills: [assets/iframe-worker.js]  # by this name, the offline plugin fetches none of its own
extra_css: [assets/site.css]

hooks:
  - docs/site/repository.py
  - docs/site/equations.py
  - docs/site/commands.py
  - docs/site/reference.py

markdown_extensions:
  - admonition
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub

plugins:
  - search:
      separator: '[\s\-.,:()=]+'
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [build/source]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            group_by_category: false
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_attribute_values: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - uqzoo: index.md
      - installing.md
      - recipes.md
      - glossary.md
  - Tutorials:
      - tutorials/first-answer.md
      - tutorials/noise-and-doubt.md
      - tutorials/occams-razor.md
      - tutorials/ensemble.md
      - tutorials/own-model.md
      - tutorials/groups-and-time.md
  - Models:
      - models.md
      - gallery.md
      - targets.md
      - groups.md
      - linear.md
      - additive.md
      - time.md
      - gp.md
      - bnn.md
      - deep.md
      - bne.md
      - mle.md
      - approximations.md
  - Using a fit:
      - decomposition.md
      - comparing.md
      - evidence.md
      - intervals-and-design.md
      - pymc.md
      - other-tools.md
  - The automatic run:
      - run.md
      - input-files.md
      - command-line.md
      - answer.md
      - report.md
      - warnings.md
  - Reference:
      - api.md
      - reference/run.md
      - reference/models.md
      - reference/fit.md
      - reference/predictive.md
      - reference/comparing.md
      - reference/other-tools.md
      - reference/plots.md
      - reference/findings.md
      - reference/commands.md
  - Project:
      - benchmarks.md
      - architecture.md
      - CONTRIBUTING.md
      - file-format.md
      - bibliography.md
      - CHANGELOG.md
