# The stages' image, with no Fairlane in it:
#   docker build --tag example/analyse:1 examples/pipeline
FROM python:3.11-slim
WORKDIR /app
COPY volume.py prepare.py trend.py seasonal.py combine.py ./
