# Added after the old pods were made: only the new ones get this request.
apiVersion: v1
kind: LimitRange
metadata: {name: defaults}
spec:
  limits: [{type: Container, defaultRequest: {cpu: "3"}}]
