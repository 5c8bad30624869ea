# The programs that the tests and checks need. With micromamba:
#   micromamba create -p DIR -f .ci/environment.yml, then put DIR/bin on PATH.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pika=1.3.1
  - celery=5.6.3
  - kombu=5.6.2
  - amqp=5.3.1
  - billiard=4.2.4
  - boto3=1.43.107
  - pycurl=7.47.0
  - kubernetes-helm=4.2.0
  - ruff=0.16.9
  - mypy=2.3.0
  - golangci-lint=2.12.2
