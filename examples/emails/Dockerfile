# In the project's root:
#   docker build --tag fairlane:local .
#   docker build --tag fairlane-emails:local examples/emails
FROM fairlane:local

# If your handlers need other packages:
#   USER root
#   RUN pip install --no-cache-dir PACKAGE
#   USER 10001:10001

COPY emails.py sending.py /app/
