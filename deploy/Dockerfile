# From the root of the checkout: docker build -f deploy/Dockerfile -t distalign .
FROM python:3.11-slim
COPY . /src
# Cloud VMs start their workers through dask-cloudprovider's own modules.
RUN pip install --no-cache-dir "/src[s3]" dask-cloudprovider \
    && useradd --create-home --uid 1000 distalign \
    && install -d -m 1777 /jobs
USER 1000
WORKDIR /home/distalign
CMD ["distalign", "--help"]
