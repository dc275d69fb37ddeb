# The keys of one section. A line break would smuggle in another key, and a comma another item.
type Rouse::Settings = Hash[
  Pattern[/\A[A-Za-z][\w.-]*\z/],
  Variant[
    Boolean,
    Integer,
    Pattern[/\A[^[:cntrl:]]*\z/],
    Array[Variant[Integer, Pattern[/\A[^[:cntrl:]]+\z/]]],
  ],
]
