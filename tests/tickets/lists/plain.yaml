description: Tidy the shop.
tasks:
  - id: 1.10
    title: Export
    mood: Be thorough
  - id: 1.1
    title: Docs
    depends_on: [1.10]
  - title: Old
    done: yes
