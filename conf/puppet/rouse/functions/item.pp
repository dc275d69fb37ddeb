# @summary An item of a list, quoted if it would otherwise be read as two items or as a comment.
# @api private
function rouse::item(String $item) >> String {
  if $item =~ /[\s,#;'"\\]/ {
    $escaped = $item.regsubst(/["\\]/, '\\\\\\0', 'G')
    "\"${escaped}\""
  } else {
    $item
  }
}
