name: reply
criteria:
  - name: helpful
    description: It tells the customer what to do next.
    points: 5
  - name: honest
    description: It promises nothing that the request does not support.
    points: 3
    minimum: 2
