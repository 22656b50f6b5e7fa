# devspec runs on several processes itself. It updates the fingerprint.pb of a model that it changes.
- id: devspec-check
  name: devspec check
  description: Predict whether TensorFlow can load and run each model.
  entry: devspec check --skip-other-files
  language: python
  files: \.(pb|pbtxt|meta|graphdef)$
  exclude: (^|/)fingerprint\.pb$
  require_serial: true
- id: devspec-canonicalize
  name: devspec canonicalize
  description: Give every device of each model its canonical name.
  entry: devspec canonicalize --in-place --skip-other-files
  language: python
  files: \.(pb|pbtxt|meta|graphdef)$
  exclude: (^|/)fingerprint\.pb$
  require_serial: true
