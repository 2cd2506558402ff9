# `make docs` builds the site in build/site. Paths are from the repository's root: see .ci/manual.py.
site_name: textfields
site_dir: build/site
use_directory_urls: false # so that it can be read without a server
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [.ci/manual.py]

nav:
  - Home: README.md
  - Jobs:
      - docs/guide.md
      - docs/tagging.md
      - docs/transformers.md
      - docs/language-models.md
      - docs/serving.md
      - docs/training-again.md
      - docs/large-data.md
      - docs/frameworks.md
      - docs/migrating.md
  - Reference:
      - docs/field.md
      - docs/schema.md
      - docs/steps.md
      - docs/subwords.md
      - docs/vectors.md
      - docs/reading.md
      - docs/saving.md
      - docs/command-line.md
      - docs/converting.md
      - docs/extending.md
      - docs/format.md
      - docs/safety.md
      - docs/api.md
  - Project:
      - docs/performance.md
      - docs/architecture.md
      - CHANGELOG.md

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [.ci/manual.py:AsHelpShowsIt]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_if_no_docstring: true
            show_bases: false
            show_source: false
            show_attribute_values: false
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
