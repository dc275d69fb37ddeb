# @summary One section of a rouse file. A string is written as it is; an array becomes a list.
function rouse::section(Pattern[/\A[a-z]+( [\w.-]+)?\z/] $heading, Rouse::Settings $settings) >> String {
  $lines = $settings.map |$key, $value| {
    $text = $value ? {
      Boolean => String($value, '%y'),
      Array   => $value.map |$item| { rouse::item(String($item)) }.join(', '),
      default => String($value),
    }
    "${key} = ${text}\n"
  }
  "\n[${heading}]\n${lines.join}"
}
