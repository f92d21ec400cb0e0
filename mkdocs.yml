site_name: l2d_jax
site_description: Learning to defer in JAX
site_dir: build/docs
use_directory_urls: false # so that the pages can be opened from the disk

theme:
  name: readthedocs # which ships with MkDocs, fonts included
  highlightjs: false # which the browser would fetch from the network

hooks:
  - docs/source_links.py

exclude_docs: |
  *.py
  __pycache__/

# --strict turns each of these warnings into a failure.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - Your first review queue: tutorial-queue.md
      - Your first study: tutorial-study.md
  - How-to:
      - Your own data: your-data.md
      - Costs, second opinions and missing labels: decisions.md
      - Evaluating a queue: evaluating.md
      - Running a queue for months: service.md
      - A new reviewer: new-reviewer.md
      - Running a study: running.md
      - Studies on your own data: own-studies.md
      - Launching on GPUs and clusters: launching.md
      - Training at full size: full-size.md
      - Adding a loss: new-loss.md
      - Adding a method, predictor or expert: extending.md
      - Using the core in your own model: core.md
      - Developing the library: development.md
  - Reference:
      - Your files: files.md
      - Output columns and keys: outputs.md
      - Deferral methods: methods.md
      - Settings and result columns: settings.md
      - Data and encoders: data.md
      - Stored formats: formats.md
      - API: api.md
      - Glossary: glossary.md
  - Results:
      - Real reviewers: real-reviewers.md
      - Which claims reproduce: reproduction.md
      - Limited expert predictions: limited.md
      - Fewer labels: few-labels.md
      - Unseen experts: population.md
      - Training on images: backbones.md
      - Speed: speed.md
