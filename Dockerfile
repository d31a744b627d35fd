FROM python:3.15-slim AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/redraft UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /src
# Dependencies first, so that a change to the source does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --all-extras --no-install-project
COPY README.md LICENSE ./
COPY redraft redraft
RUN uv sync --locked --no-dev --all-extras --no-editable
# Python packages for `command` evaluators, such as "pytest ruff".
ARG EXTRA_PACKAGES=""
RUN if [ -n "$EXTRA_PACKAGES" ]; then uv pip install --python /opt/redraft $EXTRA_PACKAGES; fi

FROM python:3.15-slim
# bubblewrap is the sandbox of `command` evaluators.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/redraft redraft
COPY --from=build /opt/redraft /opt/redraft
ENV PATH=/opt/redraft/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
COPY worker.py ./
USER 10001
CMD ["python", "worker.py"]
