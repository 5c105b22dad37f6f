target: ./pipeline.yaml
tests:
  - name: only active customers are classified
    given:
      customers:
        rows:
          - { name: Ida, status: active, lifetime_value: "12000" }
          - { name: Omar, status: active, lifetime_value: "10000" }
          - { name: Pia, status: closed, lifetime_value: "99000" }
    expect:
      classify:
        rows:
          - { name: Ida, tier: gold }
          - { name: Omar, tier: standard }
      by_tier.gold: { count: 1 }

  - name: the generous channel lowers the threshold
    channel: channels/generous/pipeline.channel.yaml
    given:
      customers:
        rows:
          - { name: Omar, status: active, lifetime_value: "10000" }
    expect:
      classify: { assert: ['tier == "gold"'], count: 1 }

  - name: a value that is not a number is a dead letter
    given:
      customers:
        text: |
          name,status,lifetime_value
          Ida,active,n/a
    expect:
      gold_customers: { count: 0 }
    dead_letters:
      - { node: classify, row: { name: Ida } }

  - name: each tier has its total
    given:
      classify:
        rows:
          - { tier: gold, value: 20 }
          - { tier: gold, value: 22 }
          - { tier: standard, value: 1 }
    expect:
      summary:
        rows:
          - { tier: gold, customers: 2, total_value: 42 }
          - { tier: standard, customers: 1, total_value: 1 }
